package terraform_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

type object = map[string]any

func serve(t *testing.T, command *exec.Cmd) (stop func()) {
	_, stop = vaulttest.Run(command)
	t.Cleanup(stop)
	return stop
}

// emptyVault returns the root's client of a Vault that has nothing of Yurt's.
func emptyVault(t *testing.T) *vault.Client {
	address := fmt.Sprint("127.0.0.1:", testserver.FreePorts(t, 1)[0])
	command := exec.Command(Must(setup.Find("vault"))(t), "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root", "-dev-listen-address="+address)
	command.Env = []string{"HOME=" + t.TempDir(), "DBUS_SESSION_BUS_ADDRESS=disabled:"}
	serve(t, command)
	client := Must(vault.NewClient(&vault.Config{Address: "http://" + address}))(t)
	client.ClearNamespace()
	client.SetToken("root")
	Eventually(t, func() error { return errOf(client.Sys().GetMount("secret")) })
	return client
}

// guardedConsul returns the address and management token of a Consul that denies by default.
func guardedConsul(t *testing.T) (address, token string) {
	ports := testserver.FreePorts(t, 3)
	command := exec.Command(Must(setup.Find("consul"))(t), "agent", "-server", "-bootstrap", "-bind=127.0.0.1", "-data-dir="+t.TempDir(), "-hcl", fmt.Sprintf(`
		disable_update_check = true
		performance { raft_multiplier = 1 }
		acl { enabled = true, default_policy = "deny" }
		ports { http = %d, server = %d, serf_lan = %d, serf_wan = -1, dns = -1 }`, ports[0], ports[1], ports[2]))
	serve(t, command)
	address = fmt.Sprint("http://127.0.0.1:", ports[0])
	Eventually(t, func() error {
		management, _, err := Must(consul.NewClient(&consul.Config{Address: address}))(t).ACL().Bootstrap()
		if err == nil {
			token = management.SecretID
		}
		return err
	})
	return address, token
}

// identities signs workload identities, and serves its key, as Nomad's servers do.
type identities struct {
	key        ed25519.PrivateKey
	url, caPEM string
}

var base64URL = base64.RawURLEncoding.EncodeToString

func serveIdentities(t *testing.T) identities {
	public, key, err := ed25519.GenerateKey(nil)
	Check(t, err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": %q}]}`, base64URL(public))
	}))
	t.Cleanup(server.Close)
	return identities{key, server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
}

func (i identities) of(t *testing.T, namespace, job, audience string) string {
	claims := Must(json.Marshal(object{
		"aud": audience, "sub": "global:" + namespace + ":" + job, "nomad_namespace": namespace, "nomad_job_id": job,
		"nbf": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
	}))(t)
	signed := base64URL([]byte(`{"alg":"EdDSA"}`)) + "." + base64URL(claims)
	return signed + "." + base64URL(ed25519.Sign(i.key, []byte(signed)))
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, what string, err error, part string) {
	t.Helper()
	Contains(t, what, fmt.Sprint(err), part)
}
