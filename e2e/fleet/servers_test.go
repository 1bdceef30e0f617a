package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/google/uuid"
	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	vault "github.com/hashicorp/vault/api"
	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	serversIP    = "10.99.0.2"
	nomadAddress = "http://" + serversIP + ":4646"
	vaultAddress = "https://vault.test:8200"
	databaseURL  = "postgres://postgres@10.99.0.3/yurt?sslmode=disable"
	nobody       = "65534"
)

// The management tokens.
var nomadToken, consulToken = uuid.NewString(), uuid.NewString()

func program(t *testing.T, name string) string { return Must(setup.Find(name))(t) }

func (c *cluster) startConsul(t *testing.T, m *machine) {
	role, master := fmt.Sprintf("retry_join = [%q]", serversIP), ""
	if m == c.servers {
		role, master = "server = true\nbootstrap = true\nperformance { raft_multiplier = 1 }\nclient_addr = \"0.0.0.0\"", fmt.Sprintf("master = %q", consulToken)
	}
	m.start(t, "consul", program(t, "consul"), "agent", "-config-file", m.write(t, "consul.hcl", fmt.Sprintf(`
		data_dir = "/var/lib/consul"
		bind_addr = %q
		disable_update_check = true
		log_level = "warn"
		%s
		acl {
			enabled = true
			default_policy = "deny"
			tokens {
				agent = %q
				%s
			}
		}`, m.ip, role, consulToken, master)))
}

func consulClient(t *testing.T) *consul.Client {
	return Must(consul.NewClient(&consul.Config{Address: serversIP + ":8500", Token: consulToken}))(t)
}

func awaitConsul(t *testing.T) {
	client := consulClient(t)
	Eventually(t, func() error { _, _, err := client.ACL().PolicyList(nil); return err })
}

// nomadAgent is what servers and clients have in common.
func nomadAgent(m *machine) string {
	return fmt.Sprintf(`
		data_dir = "/var/lib/nomad"
		bind_addr = %q
		disable_update_check = true
		log_level = "warn"
		acl { enabled = true }
		consul {
			address = "unix:///run/no-consul"
			auto_advertise = false
			server_auto_join = false
			client_auto_join = false
		}
	`, m.ip)
}

func (c *cluster) startNomadServer(t *testing.T) {
	c.servers.start(t, "nomad", program(t, "nomad"), "agent", "-config", c.servers.write(t, "nomad.hcl", nomadAgent(c.servers)+`
		server {
			enabled = true
			bootstrap_expect = 1
			raft_multiplier = 1
		}`))
	c.nomad = Must(nomad.NewClient(&nomad.Config{Address: nomadAddress, SecretID: nomadToken, HttpClient: &http.Client{Transport: &http.Transport{}}}))(t)
	Eventually(t, func() error {
		if _, _, err := c.nomad.ACLTokens().Self(nil); err != nil {
			_, _, bootstrapErr := c.nomad.ACLTokens().BootstrapOpts(nomadToken, nil)
			return errors.Join(err, bootstrapErr)
		}
		var signing struct{ Keys []any }
		if _, err := c.nomad.Raw().Query("/.well-known/jwks.json", &signing, nil); len(signing.Keys) == 0 {
			return errors.Join(errors.New("Nomad has no signing key"), err)
		}
		return nil
	})
}

// startVault returns a client with the root token, of a Vault that is new if its data has gone.
func (c *cluster) startVault(t *testing.T) {
	identity := c.servers.write(t, "vault.pem", string(Must(c.world.Identity("vault.test"))(t)))
	Check(t, os.MkdirAll(c.servers.path("vault"), 0o700))
	c.servers.start(t, "vault", program(t, "vault"), "server", "-config", c.servers.write(t, "vault.hcl", fmt.Sprintf(`
		storage "raft" {
			path = "/var/lib/vault"
			node_id = "vault"
			performance_multiplier = 1
		}
		listener "tcp" {
			address = "%s:8200"
			tls_cert_file = %q
			tls_key_file = %[2]q
		}
		api_addr = %q
		cluster_addr = "https://%[1]s:8201"
		log_level = "warn"
		disable_mlock = true`, serversIP, identity, vaultAddress)))
	c.vault = Must(vault.NewClient(&vault.Config{Address: vaultAddress, HttpClient: &http.Client{Transport: &http.Transport{TLSClientConfig: c.trust()}}}))(t)
	var known bool
	Eventually(t, func() (err error) { known, err = c.vault.Sys().InitStatus(); return err })
	if !known {
		c.vaultKeys = Must(c.vault.Sys().Init(&vault.InitRequest{SecretShares: 1, SecretThreshold: 1}))(t)
	}
	c.unsealVault(t)
}

func (c *cluster) unsealVault(t *testing.T) {
	c.vault.SetToken(c.vaultKeys.RootToken)
	Eventually(t, func() error {
		_, unsealErr := c.vault.Sys().Unseal(c.vaultKeys.KeysB64[0])
		_, err := c.vault.Sys().ListMounts()
		return errors.Join(unsealErr, err)
	})
}

// startPostgres makes an empty database if its data has gone.
func (c *cluster) startPostgres(t *testing.T) {
	m, data := c.database, "/var/lib/postgres/data"
	as := func(name string, args ...string) []string {
		return append([]string{"setpriv", "--reuid", nobody, "--regid", nobody, "--clear-groups", program(t, name), "-D", data}, args...)
	}
	_, missing := os.Stat(m.path("postgres"))
	if missing != nil {
		outputOf(t, m.command("install", "-d", "-o", nobody, "/var/lib/postgres"))
		outputOf(t, m.command(as("initdb", "-U", "postgres", "-E", "UTF8", "--no-sync")...))
	}
	m.start(t, "postgres", as("postgres", "-h", m.ip, "-k", "", "-c", "hba_file="+m.write(t, "hba.conf", "host all all 10.99.0.0/24 trust\n"))...)
	Eventually(t, func() error {
		conn, err := pgx.Connect(t.Context(), "postgres://postgres@"+m.ip+"?sslmode=disable")
		if err != nil {
			return err
		}
		defer conn.Close(context.Background())
		if missing != nil {
			_, err = conn.Exec(t.Context(), "CREATE DATABASE yurt")
		}
		return err
	})
}
