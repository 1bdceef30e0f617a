package e2e_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var many = Rounds(4, 20)

func suspend(t testing.TB, id string) {
	t.Helper()
	Equal(t, "the state", Must(client.SuspendSandbox(t.Context(), id, api.Suspend{}))(t).State, api.StateSuspended)
}

// emptyCache leaves the store with the only copy of each snapshot, all of which must be stored.
func emptyCache(t testing.TB) {
	t.Helper()
	for _, id := range Must(driver().Snapshots(t.Context()))(t) {
		Check(t, driver().DropSnapshot(t.Context(), id))
	}
}

func slotsOf(t testing.TB, id string) int {
	return len(slices.DeleteFunc(Must(driver().Inventory(t.Context(), 0))(t).Slots, func(slot hostapi.Slot) bool { return slot.Sandbox.ID != id }))
}

// wantTheRightTime allows for the time that the question takes, and a second more.
func wantTheRightTime(t testing.TB, id string) {
	t.Helper()
	before := time.Now().Add(-time.Second)
	guest := time.UnixMicro(int64(Must(strconv.ParseFloat(sh(t, id, "echo $EPOCHREALTIME"), 64))(t) * 1e6))
	if after := time.Now().Add(time.Second); guest.Before(before) || guest.After(after) {
		t.Errorf("the guest's clock says %v, which is not between %v and %v", guest, before, after)
	}
}

// startCounter starts a process that counts in its memory, appends each count to a file
// that it holds open and never syncs, and prints it. finish ends it and checks all three.
func startCounter(t *testing.T, id string) (finish func()) {
	var output bytes.Buffer
	started, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		command, err := client.Stream(t.Context(), id, api.RunCommand{
			Cmd: "exec 3>>/root/counts; mkfifo /tick; exec 4<>/tick; until [ -e /stop ]; do echo $((++n)) >&3; echo $n; read -t 0.05 <&4; done",
		}, api.Watcher{Stdout: &output, Started: func(api.Command) { close(started) }, Gap: func(gap api.Gap) { t.Errorf("the stream lost %+v", gap) }})
		if err == nil && command.Reason != api.ReasonExited {
			err = fmt.Errorf("the counter ended as %+v", command)
		}
		ended <- err
	}()
	<-started
	return func() {
		t.Helper()
		sh(t, id, "until [ -s /root/counts ]; do sleep 0.1; done; touch /stop")
		Check(t, <-ended)
		counts := strings.Fields(sh(t, id, "cat /root/counts"))
		Equal(t, "the output", strings.Join(strings.Fields(output.String()), " "), strings.Join(counts, " "))
		for i, count := range counts {
			if count != strconv.Itoa(i+1) {
				t.Fatalf("line %d of the file is %q", i+1, count)
			}
		}
	}
}

func TestAProcessSurvivesManySuspends(t *testing.T) {
	id := create(t, api.CreateSandbox{Env: map[string]string{"KEPT": "yes"}}).ID
	finish, identity := startCounter(t, id), sh(t, id, "echo $KEPT $HOSTNAME $(</etc/machine-id)")
	counted := 0
	for cycle := range many {
		suspend(t, id)
		Equal(t, "the slots that it holds", slotsOf(t, id), 0)
		if cycle%4 == 0 {
			// Long enough for a stale clock to show.
			time.Sleep(time.Second)
			emptyCache(t)
		}
		if cycle%2 == 0 {
			Equal(t, "what it woke from", Must(wake(t.Context(), id))(t).WokeFrom, api.FromMemory)
		}
		wantTheRightTime(t, id)
		counted = Must(strconv.Atoi(sh(t, id, fmt.Sprintf("until mapfile l </root/counts; ((${#l[@]} > %d)); do :; done; echo ${#l[@]}", counted))))(t)
	}
	finish()
	Equal(t, "its identity", sh(t, id, "echo $KEPT $HOSTNAME $(</etc/machine-id)"), identity)
	Contains(t, "the states", statesOf(t, id), "running suspending suspended restoring waking running")

	t.Run("a snapshot costs what has changed", func(t *testing.T) {
		added := func(script string) int64 {
			sh(t, id, script)
			snapshot := Must(client.CreateSnapshot(t.Context(), id, api.CreateSnapshot{}))(t)
			Check(t, client.DeleteSnapshot(t.Context(), snapshot.ID))
			return snapshot.StoredBytes >> 20
		}
		if much, little := added("head -c 20M /dev/urandom >/dev/shm/noise"), added("true"); much < 20 || much > 35 || little > 8 {
			t.Errorf("20 MiB of changes added %d MiB, and none added %d", much, little)
		}
	})
	Check(t, client.DeleteSandbox(t.Context(), id))
	wantOnlyTheWarmPool(t)
}

func TestABusyStreamLosesNothingToASuspend(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{}).ID
	const size = 8 << 20
	var output bytes.Buffer
	started, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		// It prints as soon as its clock has jumped, which is before any reader can be back.
		_, err := client.Stream(t.Context(), id, api.RunCommand{Cmd: fmt.Sprintf("t=$EPOCHSECONDS; : >/ready; while now=$EPOCHSECONDS; ((now < t+3)); do t=$now; done; head -c %d /dev/zero", size), TimeoutSeconds: Patience.Seconds()},
			api.Watcher{Stdout: &output, Started: func(api.Command) { close(started) }})
		ended <- err
	}()
	<-started
	sh(t, id, "until [ -e /ready ]; do sleep 0.1; done")
	suspend(t, id)
	time.Sleep(3 * time.Second)
	Must(wake(t.Context(), id))(t)
	Check(t, <-ended)
	Equal(t, "the bytes that arrived", output.Len(), size)
}

func TestASuspendedSandboxHoldsNoSecretAndWakesToItsLatestPolicy(t *testing.T) {
	canary, secret := rand.Text(), store(t, client, api.Owner{}, "asleep", boundTo("asleep.test"))
	g := newGuestOf(t, client, api.CreateSandbox{Network: new(using("asleep", "asleep.test", "dropped.test")), Env: map[string]string{"CANARY": canary}})
	world.Serve("asleep.test", demanding("Bearer "+secret, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "yours is ", secret) })))
	Equal(t, "the reply", sh(t, g.id, "echo $CANARY >/root/canary; curl -si https://asleep.test/ | tee /root/reply /dev/shm/reply | tail -1"), "yours is "+masked(secret))
	suspend(t, g.id)
	g.set(t, using("asleep", "asleep.test"))

	// A wake with no cache leaves the stored snapshot on the host, decrypted.
	emptyCache(t)
	Equal(t, "the token", g.bearerAt(t, "asleep.test"), secret)
	g.get(t, "https://dropped.test/").want(t, http.StatusForbidden, "")
	decrypted := []string{filepath.Join(string(local.VMs()), "snapshots", latestSnapshot(t, g.id))}
	Equal(t, "the decrypted files with the canary", strings.Count(filesWith(t, decrypted, canary), "\n"), 2)
	Equal(t, "the decrypted files with the secret", filesWith(t, decrypted, secret[4:]), "")
	for _, chunk := range Must(filepath.Glob(local.Snapshots() + "/chunks/project-*/*/*"))(t) {
		if data, _ := os.ReadFile(chunk); bytes.HasPrefix(data[min(1, len(data)):], []byte("\x28\xb5\x2f\xfd")) {
			t.Fatalf("%s is only compressed", chunk)
		}
	}
	Equal(t, "the stored files with the canary", filesWith(t, []string{local.Snapshots()}, canary), "")
	Equal(t, "the injections on both sides of the suspend", len(auditOf(t, client, api.AuditFilter{Sandbox: g.id, Credential: "asleep"})), 2)
}

func TestBootingFromTheDisk(t *testing.T) {
	id := create(t, api.CreateSandbox{Env: map[string]string{"KEPT": "yes"}}).ID
	const describe = "echo $KEPT $HOSTNAME $(</etc/machine-id) $(tail -1 /etc/hosts) $(</root/note) $(ls /dev/shm)"
	want := sh(t, id, "echo '192.0.2.9 mine' >>/etc/hosts; echo unsynced >/root/note; "+describe)

	t.Run("a disk-only suspend keeps files and ends commands", func(t *testing.T) {
		sh(t, id, "touch /dev/shm/memory")
		attached, ended := make(chan struct{}), make(chan api.Command, 1)
		go func() {
			command, _ := client.Stream(t.Context(), id, api.RunCommand{Cmd: "sleep 7000"}, api.Watcher{Started: func(api.Command) { close(attached) }})
			ended <- command
		}()
		<-attached
		outputOf(t, yurt("suspend", "--disk-only", id))
		Contains(t, "what wake says", outcomeOf(t, yurt("wake", id)).stderr, "none of its processes")
		Equal(t, "what it has", sh(t, id, describe), want)
		Equal(t, "how the stream ended", (<-ended).Reason, api.ReasonSandboxLost)
		wantTheRightTime(t, id)
	})

	t.Run("a reboot changes its size", func(t *testing.T) {
		_, err := client.RebootSandbox(t.Context(), id, api.Reboot{Resources: api.Resources{DiskMB: 4096}})
		wantProblem(t, err, api.CodeInvalidRequest, "cannot shrink")
		outputOf(t, yurt("reboot", id, "--memory-mb", "192", "--disk-mb", "12288"))
		Equal(t, "the size", sh(t, id, "read _ kb _ </proc/meminfo; echo $((kb < 200000)) $(df -BG --output=size / | tail -1)"), "1 12G")
		Equal(t, "what it has", sh(t, id, describe), want)
	})

	t.Run("one that has failed wakes from its kept disk, and only when asked", func(t *testing.T) {
		sh(t, id, "echo synced >/root/note; sync /root/note")
		_, pid := slotOf(t, id)
		kill(t, pid)
		awaitState(t, id, api.StateFailed)
		_, err := client.Run(t.Context(), id, api.RunCommand{Cmd: "true"})
		wantProblem(t, err, api.CodeSandboxNotRunning, "failed")
		Equal(t, "what it woke from", Must(wake(t.Context(), id))(t).WokeFrom, api.FromDisk)
		Equal(t, "the note", sh(t, id, "cat /root/note"), "synced")
	})

	t.Run("with no disk it goes back to its last snapshot, and says so", func(t *testing.T) {
		sh(t, id, "echo then >/dev/shm/memory")
		suspend(t, id)
		sh(t, id, "echo now >/dev/shm/memory")
		Check(t, driver().Release(t.Context(), hostapi.Sandbox{ID: id, Generation: 1 << 40}))
		awaitState(t, id, api.StateFailed)
		woken := Must(wake(t.Context(), id))(t)
		Equal(t, "what it woke from", woken.WokeFrom, api.FromSnapshot)
		Contains(t, "the reason", woken.Reason, "goes back to snapshot")
		Equal(t, "its memory", sh(t, id, "cat /dev/shm/memory"), "then")
	})
}
