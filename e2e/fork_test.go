package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func fork(t testing.TB, id string, request api.Fork) []api.Sandbox {
	t.Helper()
	children := Must(client.ForkSandbox(t.Context(), id, request))(t)
	for _, child := range children {
		deleteLater(t, child.ID)
	}
	return children
}

func TestForksShareMemoryAndNothingElse(t *testing.T) {
	t.Parallel()
	// Small, so that all of them fit on a small machine. A new size boots cold, which takes the nested host minutes.
	parent := create(t, api.CreateSandbox{
		Resources: api.Resources{MemoryMB: 128}, Env: map[string]string{"KEPT": "yes"}, Metadata: map[string]string{"a": "1"}, WaitSeconds: new(600.0),
	}).ID
	waiter := background(t, parent, api.RunCommand{Cmd: "word=remembered; echo before >/root/note; read line; echo $word $line", OpenStdin: true})
	sh(t, parent, "until [ -s /root/note ]; do sleep 0.1; done")

	body := fmt.Sprintf(`{"count": %d, "metadata": {"b": "2"}, "wait_seconds": 600}`, many)
	post := func() []api.Sandbox {
		return decode[api.Page[api.Sandbox]](t, request(t, http.MethodPost, "/sandboxes/"+parent+"/fork", body, "Idempotency-Key", parent), http.StatusCreated).Items
	}
	children := post()
	Equal(t, "the last id that a repeat gets", post()[many-1].ID, children[many-1].ID)
	sh(t, parent, "echo after >/root/note")

	seen := map[string]bool{}
	var memory os.FileInfo
	for _, child := range children {
		deleteLater(t, child.ID)
		first := strings.Fields(sh(t, child.ID, "echo $SRANDOM$SRANDOM $(</proc/sys/kernel/random/uuid) $(</etc/machine-id) $HOSTNAME $KEPT $(</root/note); echo mine >/root/note"))
		seen[first[0]], seen[first[1]], seen[first[2]] = true, true, true
		Equal(t, "what it has", fmt.Sprint(first[3:], child.State, child.ForkedFrom, child.Metadata), fmt.Sprint([]string{child.ID, "yes", "before"}, api.StateRunning, parent, map[string]string{"a": "1", "b": "2"}))

		_, pid := slotOf(t, child.ID)
		mapped := Must(os.Stat(fmt.Sprintf("/proc/%d/root/memory", pid)))(t)
		Equal(t, "whether it maps the same file as the others", memory == nil || os.SameFile(mapped, memory), true)
		memory = mapped
	}
	Equal(t, "the different values", len(seen), 3*many)
	Equal(t, "the parent's note", sh(t, parent, "echo $HOSTNAME $(</root/note)"), parent+" after")

	// A child outlives its parent, and can be suspended before its snapshot has been stored.
	last := children[many-1].ID
	Check(t, client.DeleteSandbox(t.Context(), parent))
	suspend(t, last)
	grandchild := outputOf(t, yurt("fork", last))
	deleteLater(t, grandchild)
	for _, id := range []string{last, grandchild} {
		wantTheRightTime(t, id)
		Check(t, client.WriteStdin(t.Context(), id, waiter, []byte(id+"\n"), true))
		var output strings.Builder
		Must(client.Attach(t.Context(), id, waiter, api.Watcher{Stdout: &output}))(t)
		Equal(t, "what the parent's process says", output.String(), "remembered "+id+"\n")
	}
}

func TestAForkHasItsParentsPolicyAndOnlyTheCredentialsAskedFor(t *testing.T) {
	t.Parallel()
	wide := store(t, client, api.Owner{}, "forked-wide", boundTo("wide.test"))
	store(t, client, api.Owner{}, "forked-own", boundTo("own.test"))
	parent := newGuest(t, using("forked-wide forked-own", "wide.test", "own.test"))
	owner := api.Owner{Sandbox: parent.id}
	own := store(t, client, owner, "forked-own", boundTo("own.test"))
	childOf := func(g *guest, inherit bool) *guest {
		return &guest{id: fork(t, g.id, api.Fork{InheritCredentials: inherit})[0].ID, client: client, roots: g.roots}
	}

	plain := childOf(parent, false)
	Equal(t, "the project's token", plain.bearerAt(t, "wide.test"), wide)
	Equal(t, "the token where the parent has its own", plain.bearerAt(t, "own.test"), "")
	plain.get(t, "https://elsewhere.test/").want(t, http.StatusForbidden, "")
	Equal(t, "the injections in its own trail", len(auditOf(t, client, api.AuditFilter{Sandbox: plain.id, Credential: "forked-wide"})), 1)
	Equal(t, "those in the parent's", len(auditOf(t, client, api.AuditFilter{Sandbox: parent.id, Credential: "forked-wide"})), 0)

	heir := childOf(parent, true)
	Equal(t, "an heir's token", heir.bearerAt(t, "own.test"), own)
	Check(t, client.DeleteSandbox(t.Context(), parent.id))
	second := childOf(heir, true)
	Equal(t, "the token of its heir, with the owner deleted", second.bearerAt(t, "own.test"), own)

	second.set(t, using("forked-own@sandbox", "own.test"))
	Check(t, client.DeleteCredential(t.Context(), owner, "forked-own"))
	Equal(t, "the token once revoked", second.bearerAt(t, "own.test"), "")
}
