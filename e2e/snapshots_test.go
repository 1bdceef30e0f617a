package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestSnapshots(t *testing.T) {
	id := create(t, api.CreateSandbox{Env: map[string]string{"A": "parent", "B": "parent"}}).ID
	write := func(word string) { sh(t, id, "echo "+word+" | tee /root/note >/dev/shm/note") }
	const read = "echo $(</root/note) $(</dev/shm/note)"
	write("one")
	first := outputOf(t, yurt("snapshot", "create", id, "--name", "it's first"))
	write("two")
	second := Must(client.CreateSnapshot(t.Context(), id, api.CreateSnapshot{}))(t).ID

	t.Run("they are named and listed", func(t *testing.T) {
		_, err := client.CreateSnapshot(t.Context(), id, api.CreateSnapshot{Name: "it's first"})
		wantProblem(t, err, api.CodeSnapshotExists, "it's first")
		Contains(t, "the table", outputOf(t, yurt("snapshot", "ls", id)), first+"  it's first")
		page := decode[api.Page[api.Snapshot]](t, request(t, http.MethodGet, "/snapshots?limit=1", ""), http.StatusOK)
		Equal(t, "the pages", page.Items[0].ID+" "+Must(client.Snapshots(t.Context(), "", *page.NextCursor))(t).Items[0].ID, second+" "+first)
	})

	t.Run("a rollback goes either way", func(t *testing.T) {
		write("three")
		outputOf(t, yurt("rollback", id, "it's first"))
		Equal(t, "what it has", sh(t, id, read+" $HOSTNAME"), "one one "+id)
		wantTheRightTime(t, id)
		keyed := func() api.Sandbox {
			return decode[api.Sandbox](t, request(t, http.MethodPost, "/sandboxes/"+id+"/rollback", `{"snapshot": "`+second+`"}`, "Idempotency-Key", id), http.StatusOK)
		}
		Equal(t, "what it woke from", keyed().WokeFrom, api.FromSnapshot)
		Equal(t, "what it has", sh(t, id, read), "two two")
		write("four")
		keyed()
		Equal(t, "what it has after a repeat", sh(t, id, read), "four four")
	})

	t.Run("one is a template, which outlives its sandbox", func(t *testing.T) {
		Check(t, client.DeleteSandbox(t.Context(), id))
		emptyCache(t)
		copied := newGuestOf(t, client, api.CreateSandbox{Template: first, Env: map[string]string{"B": "own"}, Network: new(allowing("copied.test"))})
		Equal(t, "what it has", sh(t, copied.id, read+" $HOSTNAME $A $B"), "one one "+copied.id+" parent own")
		copied.get(t, "https://copied.test/").want(t, http.StatusOK, "")

		_, err := client.RollBackSandbox(t.Context(), copied.id, api.Rollback{Snapshot: second})
		wantProblem(t, err, api.CodeSnapshotNotFound, second)
		_, err = client.CreateSandbox(t.Context(), api.CreateSandbox{Template: first, Resources: api.Resources{MemoryMB: 1024}})
		wantProblem(t, err, api.CodeInvalidRequest, "disk_only")

		outputOf(t, yurt("snapshot", "rm", first, second))
		_, err = client.CreateSandbox(t.Context(), api.CreateSandbox{Template: first})
		wantProblem(t, err, api.CodeSnapshotNotFound, first)
		suspend(t, copied.id)
		emptyCache(t)
		Equal(t, "what it has once the snapshot is deleted", sh(t, copied.id, read), "one one")
	})

	t.Run("periodic ones give way to later ones", func(t *testing.T) {
		periodic := outputOf(t, yurt("create", "--snapshot-interval", "1s"))
		deleteLater(t, periodic)
		seen := map[string]bool{}
		Eventually(t, func() error {
			ready := 0
			for _, snapshot := range Must(client.Snapshots(t.Context(), periodic, ""))(t).Items {
				if snapshot.Ready && snapshot.Periodic {
					seen[snapshot.ID], ready = true, ready+1
				}
			}
			if len(seen) < 6 {
				return fmt.Errorf("there have been %d", len(seen))
			}
			Equal(t, "the snapshots kept", ready, 5)
			return nil
		})
	})

	wantOnlyTheWarmPool(t)
	wantNoChunks(t)
}

func createVolume(t testing.TB, name string) api.Mount {
	t.Helper()
	outputOf(t, yurt("volume", "create", name, "--size-mb", "64"))
	t.Cleanup(func() { Check(t, client.DeleteVolume(context.Background(), name)) })
	return api.Mount{Name: name, Path: "/mnt/" + name}
}

func TestVolumes(t *testing.T) {
	a, b := createVolume(t, "a"), createVolume(t, "b")
	_, err := client.CreateVolume(t.Context(), api.CreateVolume{Name: "a"})
	wantProblem(t, err, api.CodeVolumeExists, `"a"`)
	id := create(t, api.CreateSandbox{Volumes: []api.Mount{a, b}}).ID
	Equal(t, "a new volume's files", sh(t, id, "ls -A /mnt/a; echo a1 >/mnt/a/log; echo b1 >/mnt/b/log"), "")

	t.Run("one has a single writer, also while that is suspended", func(t *testing.T) {
		writer := background(t, id, api.RunCommand{Cmd: "exec 3>>/mnt/a/log; read line; echo $line >&3", OpenStdin: true})
		suspend(t, id)
		_, createErr := client.CreateSandbox(t.Context(), api.CreateSandbox{Volumes: []api.Mount{b}})
		_, forkErr := client.ForkSandbox(t.Context(), id, api.Fork{})
		_, snapshotErr := client.CreateSnapshot(t.Context(), id, api.CreateSnapshot{})
		_, rollbackErr := client.RollBackSandbox(t.Context(), id, api.Rollback{Snapshot: "any"})
		_, periodicErr := client.UpdateSandbox(t.Context(), id, api.UpdateSandbox{SnapshotIntervalSeconds: new(60)})
		for _, err := range []error{createErr, forkErr, snapshotErr, rollbackErr, periodicErr, client.DeleteVolume(t.Context(), "b")} {
			wantProblem(t, err, api.CodeVolumeInUse, `"b"`)
		}
		Contains(t, "the table", strings.Join(strings.Fields(outputOf(t, yurt("volume", "ls"))), " "), "b 64 MiB "+id+" /mnt/b")

		emptyCache(t)
		Check(t, client.WriteStdin(t.Context(), id, writer, []byte("a2\n"), true))
		Must(client.Attach(t.Context(), id, writer, api.Watcher{}))(t)
	})

	t.Run("a delete stores what was never synced", func(t *testing.T) {
		sh(t, id, "echo b2 >>/mnt/b/log")
		Check(t, client.DeleteSandbox(t.Context(), id))
		emptyCache(t)
		Equal(t, "what the next sandbox finds", outputOf(t, yurt("run", "-v", "b:/first", "-v", "a:/second", "--", "cat", "/first/log", "/second/log")), "b1\nb2\na1\na2")
	})

	t.Run("a failed sandbox's synced writes are kept, by a wake and by a delete", func(t *testing.T) {
		id := create(t, api.CreateSandbox{Volumes: []api.Mount{a}}).ID
		for _, then := range []func() error{
			func() error { _, err := wake(t.Context(), id); return err },
			func() error { return client.DeleteSandbox(t.Context(), id) },
		} {
			sh(t, id, "echo synced >>/mnt/a/log; sync /mnt/a/log")
			_, pid := slotOf(t, id)
			kill(t, pid)
			awaitState(t, id, api.StateFailed)
			Check(t, then())
		}
		Equal(t, "what the next sandbox finds", outputOf(t, yurt("run", "-v", "a:/a", "--", "cat", "/a/log")), "a1\na2\nsynced\nsynced")
	})

	t.Run("a create that cannot mount one says why, and lets it go", func(t *testing.T) {
		_, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Volumes: []api.Mount{{Name: "a", Path: "/etc/passwd"}}})
		wantProblem(t, err, api.CodeVolumeUnusable, "/etc/passwd")
		Equal(t, "its writer", Must(client.Volume(t.Context(), "a"))(t).Sandbox, "")
	})
}
