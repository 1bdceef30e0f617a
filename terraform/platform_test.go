package terraform_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/monitor/discovery"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/terraform/terraformtest"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

const (
	password    = "a-password-that-stays-out-of-the-state"
	databaseURL = "postgres://yurt:" + password + "@db.test/yurt"
	denied      = "ermission denied"
)

var roles = []mtls.Role{mtls.Control, mtls.Host, mtls.Gateway}

type platform struct {
	*terraformtest.Module
	terraformtest.Servers
	root      *vault.Client
	nomad     identities
	variables object
}

// One apply serves every part, since each run of Terraform takes seconds.
func TestPlatform(t *testing.T) {
	p := &platform{root: emptyVault(t), nomad: serveIdentities(t)}
	p.VaultAddress, p.VaultToken = p.root.Address(), p.root.Token()
	p.ConsulAddress, p.ConsulToken = guardedConsul(t)
	p.variables = object{
		"namespace": "agents", "nomad_jwks_url": p.nomad.url, "nomad_ca_pem": p.nomad.caPEM, "certificate_ttl": "2m",
		"database_url": databaseURL, "s3_access_key": "access", "s3_secret_key": password,
	}
	p.Module = terraformtest.ApplyPlatform(t, p.Servers, p.variables)

	t.Run("equals yurt vault setup", p.equalsSetup)
	t.Run("only the job logs in", p.onlyTheJobLogsIn)
	t.Run("services keep to their own", p.servicesKeepToTheirOwn)
	t.Run("certificates", p.certificates)
	t.Run("consul", p.consulTokens)
	t.Run("plans clean after an operator's work", p.plansClean)
	t.Run("secrets", p.secrets)
	t.Run("cannot be destroyed", p.cannotBeDestroyed)
}

func (p *platform) login(mount string, role mtls.Role, jwt string) (*vault.Secret, error) {
	return p.root.Logical().Write("auth/"+mount+"/login", object{"role": "yurt-" + role, "jwt": jwt})
}

func (p *platform) as(t *testing.T, role mtls.Role) *vault.Client {
	client := p.root.WithNamespace("")
	client.SetToken(Must(p.login("jwt-nomad", role, p.nomad.of(t, "agents", "yurt-"+string(role), "vault.io")))(t).Auth.ClientToken)
	return client
}

func (p *platform) document(t *testing.T, role mtls.Role) object {
	return Must(p.as(t, role).KVv2("yurt-services").Get(t.Context(), string(role)))(t).Data
}

func certificate(t *testing.T, reply *vault.Secret) *x509.Certificate {
	block, _ := pem.Decode([]byte(reply.Data["certificate"].(string)))
	return Must(x509.ParseCertificate(block.Bytes))(t)
}

// settings reads all that Setup writes, less what is random.
func settings(t *testing.T, root *vault.Client) map[string]string {
	m, read := vaultinject.DefaultMounts, map[string]string{}
	alike := strings.NewReplacer(Must(root.Sys().GetAuth(m.Auth))(t).Accessor, "ACCESSOR", "{}", "null")
	paths := []string{
		"sys/mounts/" + m.Credentials, "sys/mounts/" + m.Transit, "sys/mounts/" + m.PKI, "sys/auth/" + m.Auth,
		m.Credentials + "/config", "auth/" + m.Auth + "/config",
	}
	for _, folder := range []string{"sys/policies/acl", m.Transit + "/keys", "auth/" + m.Auth + "/role"} {
		for _, name := range Must(root.Logical().List(folder))(t).Data["keys"].([]any) {
			if name := name.(string); name != "root" && !strings.HasPrefix(name, "yurt-services-") {
				paths = append(paths, folder+"/"+name)
			}
		}
	}
	for _, path := range paths {
		for key, value := range Must(root.Logical().Read(path))(t).Data {
			if !slices.Contains([]string{"accessor", "uuid", "keys", "jwt_validation_pubkeys"}, key) {
				read[path+" "+key] = alike.Replace(string(Must(json.Marshal(value))(t)))
			}
		}
	}
	c := certificate(t, Must(root.Logical().Read(m.PKI+"/issuer/default/json"))(t))
	name := c.Subject.CommonName
	read["the egress root"] = fmt.Sprint(name[:len(name)-8], c.PublicKeyAlgorithm, c.MaxPathLen, c.DNSNames, c.NotAfter.Sub(c.NotBefore).Round(time.Minute))
	return read
}

func (p *platform) equalsSetup(t *testing.T) {
	got, want := settings(t, p.root), settings(t, vaulttest.Start(t).Operator)
	all := maps.Clone(got)
	maps.Copy(all, want)
	for key := range all {
		Equal(t, key, got[key], want[key])
	}

	// This logs in with a grant, so the JWT method has the transit key's public half.
	keeper := vaultinject.NewKeeper(p.as(t, mtls.Control), vaultinject.DefaultMounts)
	Check(t, keeper.Forget(t.Context(), "sandbox1"))
	Must(keeper.SnapshotKey(t.Context(), 1, Must(keeper.NewSnapshotKey(t.Context(), 1))(t)))(t)
}

func (p *platform) onlyTheJobLogsIn(t *testing.T) {
	for claim, jwt := range map[string]string{
		"nomad_namespace": p.nomad.of(t, "default", "yurt-control", "vault.io"),
		"nomad_job_id":    p.nomad.of(t, "agents", "yurt-host", "vault.io"),
		"audience":        p.nomad.of(t, "agents", "yurt-control", "nomadproject.io"),
		"signature":       serveIdentities(t).of(t, "agents", "yurt-control", "vault.io"),
	} {
		wantError(t, "a wrong "+claim, errOf(p.login("jwt-nomad", mtls.Control, jwt)), claim)
	}
}

func (p *platform) servicesKeepToTheirOwn(t *testing.T) {
	for _, role := range roles {
		client := p.as(t, role)
		Must(client.Auth().Token().RenewSelf(0))(t)
		Equal(t, "the token's period", fmt.Sprint(Must(client.Auth().Token().LookupSelf())(t).Data["period"]), "3600")
		only := func(holder mtls.Role, capabilities string) string {
			if holder == role {
				return capabilities
			}
			return "deny"
		}
		wanted := map[string]string{
			"yurt-grants/sign/grants":                      only(mtls.Control, "update"),
			"yurt-grants/decrypt/snapshots":                only(mtls.Control, "update"),
			"yurt-credentials/data/org-1/token":            only(mtls.Control, "create,update"),
			"yurt-egress/issuer/default/sign-intermediate": only(mtls.Gateway, "update"),
			"yurt-mtls/sign-verbatim":                      "deny",
			"auth/token/create":                            "deny",
			"sys/policies/acl/mine":                        "deny",
		}
		for _, other := range roles {
			wanted["yurt-services/data/"+string(other)] = only(other, "read")
			wanted["yurt-mtls/issue/"+string(other)] = only(other, "update")
			wanted["yurt-mtls/roles/"+string(other)] = "deny"
		}
		for path, want := range wanted {
			Equal(t, string(role)+" at "+path, strings.Join(Must(p.root.Sys().Capabilities(client.Token(), path))(t), ","), want)
		}
	}
}

func (p *platform) certificates(t *testing.T) {
	for i, role := range roles {
		client := p.as(t, role).Logical()
		issue := func(request object) (*vault.Secret, error) {
			return client.Write("yurt-mtls/issue/"+string(role), request)
		}
		name := role.Name("node1")
		issued := certificate(t, Must(issue(object{"common_name": name, "ttl": "24h"}))(t))
		Check(t, issued.CheckSignatureFrom(certificate(t, Must(client.Read("yurt-mtls/cert/ca"))(t))))
		// Vault dates it 30 s back.
		Equal(t, "its life", issued.NotAfter.Sub(issued.NotBefore).Round(10*time.Second), 150*time.Second)
		Equal(t, "whether it serves", slices.Contains(issued.ExtKeyUsage, x509.ExtKeyUsageServerAuth), true)
		Equal(t, "whether it calls", slices.Contains(issued.ExtKeyUsage, x509.ExtKeyUsageClientAuth), role == mtls.Control)

		for _, other := range []string{roles[(i+1)%len(roles)].Name("node1"), role.Name("*"), "localhost"} {
			wantError(t, other, errOf(issue(object{"common_name": name, "alt_names": other})), "not allowed")
		}
		wantError(t, "not_after", errOf(issue(object{"common_name": name, "not_after": time.Now().AddDate(1, 0, 0).UTC().Format(time.RFC3339)})), denied)
	}
}

func (p *platform) consulTokens(t *testing.T) {
	as := func(role mtls.Role) *consul.Client {
		return Must(consul.NewClient(&consul.Config{Address: p.ConsulAddress, Token: p.document(t, role)["consul_token"].(string)}))(t)
	}
	control, host := as(mtls.Control), as(mtls.Host)
	for _, service := range []string{hostapi.HostService, hostapi.PoolService} {
		registration := &consul.AgentServiceRegistration{Name: service}
		wantError(t, "the control plane registering", control.Agent().ServiceRegister(registration), denied)
		Check(t, host.Agent().ServiceRegister(registration))
		Eventually(t, func() error {
			if seen, _, err := control.Health().Service(service, "", false, nil); len(seen) != 1 {
				return fmt.Errorf("the control plane sees %d of %s: %w", len(seen), service, err)
			}
			return nil
		})
	}
	for part, owner := range map[string]*consul.Client{"control": control, "host": host, "driver": host, "gateway": host} {
		registration := &consul.AgentServiceRegistration{Name: discovery.ServicePrefix + part}
		other := map[*consul.Client]*consul.Client{control: host, host: control}[owner]
		wantError(t, "registering another's metrics", other.Agent().ServiceRegister(registration), denied)
		Check(t, owner.Agent().ServiceRegister(registration))
	}
	wantError(t, "a host registering another service", host.Agent().ServiceRegister(&consul.AgentServiceRegistration{Name: "vault"}), denied)
	for _, client := range []*consul.Client{control, host} {
		wantError(t, "writing a key", errOf(client.KV().Put(&consul.KVPair{Key: "a"}, nil)), denied)
		_, _, err := client.ACL().TokenList(nil)
		wantError(t, "listing tokens", err, denied)
	}
}

func (p *platform) plansClean(t *testing.T) {
	m, root := vaultinject.DefaultMounts, p.root.Logical()
	first := Must(root.Read(m.PKI + "/config/issuers"))(t).Data["default"].(string)
	Must(vaultinject.RotateRoot(t.Context(), p.root, m))(t)
	Must(root.Delete(m.PKI + "/issuer/" + first))(t)
	Must(root.Write(m.Transit+"/keys/snapshots/rotate", nil))(t)
	Check(t, vaultinject.GrantPath(t.Context(), p.root, m, "org-1", "secret/data/github"))
	p.WantCleanPlan(t)
}

// The second apply also moves to a JWT method that is the operator's own, and to other addresses.
func (p *platform) secrets(t *testing.T) {
	Equal(t, "the database", p.document(t, mtls.Control)["database_url"], any(databaseURL))
	Equal(t, "the store's key", p.document(t, mtls.Host)["s3_secret_key"], any(password))
	Equal(t, "the gateway's settings", len(p.document(t, mtls.Gateway)), 0)

	Check(t, p.root.Sys().EnableAuthWithOptions("theirs", &vault.EnableAuthOptions{Type: "jwt"}))
	Must(p.root.Logical().Write("auth/theirs/config", object{"jwks_url": p.nomad.url, "jwks_ca_pem": p.nomad.caPEM, "jwt_supported_algs": "EdDSA"}))(t)
	proxy := "http://yurt:" + password + "@proxy.test"
	maps.Copy(p.variables, object{"secrets_version": 2, "upstream_proxy": proxy, "nomad_jwks_url": nil, "nomad_auth_mount": "theirs"})
	p.variables["control_cidrs"] = []string{"192.0.2.0/24"}
	p.Apply(t, p.variables)
	wantError(t, "the control plane elsewhere", errOf(p.login("theirs", mtls.Control, p.nomad.of(t, "agents", "yurt-control", "vault.io"))), denied)
	gateway := p.root.WithNamespace("")
	gateway.SetToken(Must(p.login("theirs", mtls.Gateway, p.nomad.of(t, "agents", "yurt-gateway", "vault.io")))(t).Auth.ClientToken)
	Equal(t, "the proxy", Must(gateway.KVv2("yurt-services").Get(t.Context(), "gateway"))(t).Data["upstream_proxy"], any(proxy))

	state := string(Must(os.ReadFile(filepath.Join(p.Dir, "terraform.tfstate")))(t))
	for _, secret := range []string{password, "PRIVATE KEY", p.ConsulToken} {
		Equal(t, "whether the state has "+secret, strings.Contains(state, secret), false)
	}
}

func (p *platform) cannotBeDestroyed(t *testing.T) {
	wantError(t, "destroying", errOf(p.Run("destroy", "-auto-approve")), "prevent_destroy")

	// As when the module is taken out of a configuration.
	for _, file := range Must(filepath.Glob(filepath.Join(p.Dir, "*.tf")))(t) {
		if name := filepath.Base(file); name != "versions.tf" && name != "variables.tf" {
			Check(t, os.Remove(file))
		}
	}
	wantError(t, "removing", errOf(p.Run("apply", "-auto-approve")), "deletion is not allowed")
	Must(vaultinject.NewKeeper(p.root, vaultinject.DefaultMounts).NewSnapshotKey(t.Context(), 1))(t)
	Must(p.root.Sys().GetMount(vaultinject.DefaultMounts.Credentials))(t)
	Must(p.root.Sys().GetMount(vaultinject.DefaultMounts.PKI))(t)
}
