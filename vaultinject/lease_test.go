package vaultinject_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

// startConsul returns a client with the management token of a new server.
func startConsul(t *testing.T) (*consul.Client, object) {
	port := func() uint16 { return netip.MustParseAddrPort(Must(vaulttest.FreeAddress())(t)).Port() }
	dir, program, httpPort := t.TempDir(), Must(setup.Find("consul"))(t), port()
	ports := object{"http": httpPort, "server": port(), "serf_lan": port(), "serf_wan": -1, "dns": -1}
	config := filepath.Join(dir, "consul.json")
	Check(t, os.WriteFile(config, Must(json.Marshal(object{
		"server": true, "bootstrap": true, "data_dir": dir, "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1", "ports": ports,
		"disable_update_check": true, "performance": object{"raft_multiplier": 1}, "acl": object{"enabled": true, "default_policy": "deny"},
	}))(t), 0o600))
	_, stop := vaulttest.Run(exec.Command(program, "agent", "-config-file", config))
	t.Cleanup(stop)

	settings := &consul.Config{Address: fmt.Sprint("127.0.0.1:", httpPort), Scheme: "http"}
	Eventually(t, func() error {
		token, _, err := Must(consul.NewClient(settings))(t).ACL().Bootstrap()
		if err == nil {
			settings.Token = token.SecretID
		}
		return err
	})
	return Must(consul.NewClient(settings))(t), object{"address": settings.Address, "token": settings.Token}
}

// engine is a world with a granted path at which Vault makes Consul tokens.
type engine struct {
	*world
	consul      *consul.Client
	mount, path string
}

// live counts the tokens that Consul has from this engine.
func (e engine) live() (count int) {
	tokens, _, err := e.consul.ACL().TokenList(nil)
	Check(e, err)
	for _, token := range tokens {
		if strings.HasPrefix(token.Description, "Vault "+e.mount+" ") {
			count++
		}
	}
	return count
}

func (e engine) awaitLive(want int) {
	e.Helper()
	Eventually(e, func() error { return holds(fmt.Sprint(want, " tokens in Consul"), e.live() == want) })
}

func TestDynamicSecrets(t *testing.T) {
	t.Parallel()
	client, access := startConsul(t)
	run := func(name, ttl, maxTTL string, test func(engine, *tap, *guest)) {
		t.Run(name, func(t *testing.T) {
			e := engine{world: newWorld(t), consul: client, mount: fmt.Sprint("consul", lastID.Add(1))}
			e.path = e.mount + "/creds/" + e.mount
			Check(t, e.vault.Operator.Sys().Mount(e.mount, &vault.MountInput{Type: "consul"}))
			e.write(e.mount+"/config/access", access)
			e.write(e.mount+"/roles/"+e.mount, object{"consul_policies": "global-management", "ttl": ttl, "max_ttl": maxTTL})
			e.grant(api.ScopeProject, e.path)
			tap := e.tap()
			test(e, tap, e.guest(e.put("token", reference(e.path, "token"))))
		})
	}

	run("one is renewed, then replaced before its end", "8s", "12s", func(e engine, tap *tap, g *guest) {
		first := Must(g.send())(e)
		id := Must(e.vault.Operator.Logical().List("sys/leases/lookup/" + e.path))(e).Data["keys"].([]any)[0].(string)
		Eventually(e, func() error {
			return holds("a renewal", Must(e.vault.Operator.Sys().Lookup(e.path + "/" + id))(e).Data["last_renewal"] != nil)
		})
		Eventually(e, func() error {
			value := Must(g.send())(e)
			_, _, err := client.ACL().TokenReadSelf(&consul.QueryOptions{Token: value})
			Check(e, err)
			return holds("a replacement", value != first)
		})
		Equal(e, "the secrets made", len(tap.seen("/creds/")), 2)
		g.keep()
		e.awaitLive(0)
	})
	run("a fork has its own, until it loses the ancestor", "1h", "2h", func(e engine, _ *tap, _ *guest) {
		c := e.putFor(e.tenant, api.ScopeSandbox, "token", reference(e.path, "token"))
		parent, fork := e.guestOf(e.tenant, c), e.guestOf(e.forkOf(e.tenant), c)
		value := Must(fork.send())(e)
		Equal(e, "whether the two share one", Must(parent.send())(e) == value, false)
		parent.Close(e.Context())
		Check(e, e.keeper.Forget(e.Context(), e.tenant.Sandbox))
		e.awaitLive(1)
		fork.Age(fresh)
		fork.wantValue(value)
		fork.tenant.Ancestors = nil
		fork.login()
		e.awaitLive(0)
	})
	run("each sandbox has its own until it closes", "1h", "2h", func(e engine, _ *tap, g *guest) {
		first, other := Must(g.send())(e), e.guest(g.credentials...)
		Equal(e, "whether two sandboxes share one", Must(other.send())(e) == first, false)
		g.Age(fresh)
		g.wantValue(first)
		Equal(e, "the tokens", e.live(), 2)
		other.Close(e.Context())
		e.awaitLive(1)
		g.keep()
		e.awaitLive(0)
	})
	run("an operator revokes the lease, then the path", "1h", "2h", func(e engine, _ *tap, g *guest) {
		first := Must(g.send())(e)
		Check(e, e.vault.Operator.Sys().RevokePrefix(e.path))
		e.awaitLive(0)
		g.Age(fresh)
		Equal(e, "whether a revoked secret is still sent", Must(g.send())(e) == first, false)
		e.revoke(e.path)
		g.Age(fresh)
		g.wantRefusal(http.StatusForbidden, "not granted")
		e.awaitLive(0)
	})
	run("an idle one is not renewed once its path is revoked", "3s", "2h", func(e engine, _ *tap, g *guest) {
		Must(g.send())(e)
		e.revoke(e.path)
		e.awaitLive(0)
	})
	run("one ends when the credential expires", "1h", "2h", func(e engine, _ *tap, g *guest) {
		Must(g.send())(e)
		e.patch(g.credentials[0], object{"terms": object{"expires_at": time.Now().Add(time.Second)}})
		g.Age(fresh)
		_, _ = g.send()
		e.awaitLive(0)
	})
	run("one that lacks the field is given back", "1h", "2h", func(e engine, tap *tap, g *guest) {
		g.keep(e.put("token", reference(e.path, "absent")))
		for range 3 {
			g.wantRefusal(http.StatusForbidden, "no text in the field")
		}
		Equal(e, "the secrets made", len(tap.seen("/creds/")), 1)
		e.awaitLive(0)
	})
	for name, end := range map[string]func(*guest){
		"Keep":  func(g *guest) { g.Keep(nil) },
		"Close": func(g *guest) { go g.Close(context.Background()) },
	} {
		run("one that arrives after "+name+" is given back", "1h", "2h", func(e engine, tap *tap, g *guest) {
			entered, release := tap.hold("/creds/")
			result := make(chan error)
			go func() { result <- errOf(g.send()) }()
			<-entered
			end(g)
			Equal(e, "whether the waiting request was refused", <-result != nil, true)
			Equal(e, "the tokens", e.live(), 1)
			release()
			e.awaitLive(0)
		})
	}
}
