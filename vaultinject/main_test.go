package vaultinject_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

type object = map[string]any

const (
	origin = "https://api.origin.test/v1"
	// Tests age the cache themselves, so that no result depends on the machine's speed.
	fresh, stale = time.Hour, 10 * time.Hour
)

var (
	stopShared  = func() {}
	sharedVault = sync.OnceValues(func() (*vaulttest.Server, error) {
		server, err := vaulttest.Launch()
		if err == nil {
			stopShared = server.Stop
		}
		return server, err
	})
	lastID atomic.Int64
)

func TestMain(m *testing.M) {
	status := m.Run()
	stopShared()
	os.Exit(status)
}

// world is one test's organisation, with a control plane and a gateway.
type world struct {
	*testing.T
	vault    *vaulttest.Server
	keeper   *vaultinject.Keeper
	injector *vaultinject.Injector
	tenant   vaultinject.Tenant
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return worldIn(t, Must(sharedVault())(t))
}

func worldIn(t *testing.T, server *vaulttest.Server) *world {
	id := lastID.Add(1)
	w := &world{T: t, vault: server, keeper: vaultinject.NewKeeper(server.Control, server.Mounts)}
	w.tenant = vaultinject.Tenant{Org: id, Project: id, UserID: "ada@example.test", Sandbox: fmt.Sprint("s", id)}
	w.useGateway(server.Gateway)
	return w
}

// useGateway gives later sessions a new Injector.
func (w *world) useGateway(client *vault.Client) {
	w.injector = vaultinject.NewInjector(client, w.vault.Mounts, slog.New(slog.DiscardHandler))
	w.injector.SetCacheLife(fresh, stale)
}

func (w *world) sibling() vaultinject.Tenant {
	tenant := w.tenant
	tenant.Sandbox = fmt.Sprint("s", lastID.Add(1))
	return tenant
}

func bearer(value string) api.SetCredential {
	return api.SetCredential{Value: value, Terms: api.Terms{Bindings: []api.Binding{{Host: "api.origin.test"}}}}
}

func (w *world) put(name string, set api.SetCredential) *vaultinject.Credential {
	w.Helper()
	return w.putFor(w.tenant, api.ScopeProject, name, set)
}

func (w *world) putFor(owner vaultinject.Tenant, kind api.Scope, name string, set api.SetCredential) *vaultinject.Credential {
	w.Helper()
	set = Must(vaultinject.Check(set))(w)
	Check(w, w.keeper.Put(w.Context(), owner, kind, name, set))
	return Must(vaultinject.Compile(hostapi.Credential{Name: name, Scope: string(owner.Scope(kind)), Version: lastID.Add(1), Terms: set.Terms}))(w)
}

// patch changes a credential as an operator would, behind the control plane's back.
func (w *world) patch(c *vaultinject.Credential, data object) {
	w.Helper()
	Must(w.vault.Operator.KVv2(w.vault.Mounts.Credentials).Patch(w.Context(), c.Scope+"/"+c.Name, data))(w)
}

func (w *world) write(path string, data object) {
	w.Helper()
	Must(w.vault.Operator.Logical().Write(path, data))(w)
}

func wantDenied(t testing.TB, what string, err error) {
	t.Helper()
	if reply, ok := errors.AsType[*vault.ResponseError](err); !ok || reply.StatusCode != http.StatusForbidden {
		t.Errorf("%s gave %v, want a 403 from Vault", what, err)
	}
}

func errOf[T any](_ T, err error) error { return err }
