package slot

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

func TestVolumesGoThroughAParkingAndABoot(t *testing.T) {
	m := open(t, cloneGolden(t))
	from := func(generation int64, ids ...string) func(*hostapi.Claim) {
		return func(claim *hostapi.Claim) {
			claim.Sandbox.Generation, claim.Step, claim.Snapshot, claim.Boot = generation, generation, ids[0], generation == 3
			claim.Volumes = []hostapi.Volume{{Path: "/a", SizeMB: 32, Snapshot: ids[1]}, {Path: "/deep/b", SizeMB: 64, Snapshot: ids[2]}}
		}
	}
	s := claimWith(t, m, "owner", from(1, "", "", ""))
	sh(t, s, "echo a >/a/note; echo b >/deep/b/note; echo disk >/root/note; echo memory >/dev/shm/note")
	const read = "echo $HOSTNAME $(cat /a/note /deep/b/note /root/note /dev/shm/note)"

	s.Park("parked")
	_, err := m.Dial(t.Context(), s.Sandbox())
	Equal(t, "the code of a call to it", api.CodeOf(err), api.CodeSandboxParked)
	capture(t, s, hostapi.Capture{Snapshot: "whole", Volumes: []string{"a1", "b1"}, StopAt: 2})
	// A claim of a later step releases the earlier slot.
	s = claimWith(t, m, "owner", from(2, "whole", "a1", "b1"))
	Equal(t, "what it has", sh(t, s, read+"; echo later >>/a/note"), "owner a b disk memory")

	described := capture(t, s, hostapi.Capture{Snapshot: "disk", Volumes: []string{"a2", "b2"}, StopAt: 3, DiskOnly: true})
	Equal(t, "its class and whether it is unflushed", fmt.Sprint(described.Class, described.Unflushed), "false")
	s = claimWith(t, m, "owner", from(3, "disk", "a2", "b2"))
	Equal(t, "what it has after a boot", sh(t, s, read+"; echo booted >/dev/shm/note"), "owner a later b disk")

	capture(t, s, hostapi.Capture{Snapshot: "again", Volumes: []string{"a3", "b3"}, StopAt: 4})
	Equal(t, "what it has after one more suspend", sh(t, claimWith(t, m, "owner", from(4, "again", "a3", "b3")), read), "owner a later b disk booted")
	Equal(t, "the slots", len(m.All()), 1)
}

func TestARestoredGuestDoesNoWorkUntilItIsLetGo(t *testing.T) {
	m := open(t, cloneGolden(t))
	parent := startClaimed(t, m, "parent")
	// As a container would, it leaves the commands' cgroup. It notes its first sight of another name.
	startBackground(t, parent, `mkdir /sys/fs/cgroup/other; echo 0 >/sys/fs/cgroup/other/cgroup.procs; touch /ready
		while read name </proc/sys/kernel/hostname; [ $name = parent ]; do :; done; echo $EPOCHSECONDS >/noticed`)
	sh(t, parent, "until [ -e /ready ]; do :; done")
	capture(t, parent, hostapi.Capture{Snapshot: "fork", StopAt: 1})

	child, claim := startWarm(t, m), claimFor("child")
	claim.Snapshot = "fork"
	Must(m.Claim(t.Context(), claim))(t)
	time.Sleep(2 * time.Second)
	released := time.Now().Unix()
	Check(t, m.SetPaused(t.Context(), hostapi.Pause{Sandbox: claim.Sandbox}))
	Equal(t, "whether it first ran once let go", sh(t, child, fmt.Sprintf("until [ -s /noticed ]; do :; done; echo $(($(</noticed) >= %d))", released)), "1")
}

// The cut shrinks the loop device under a file system of the test's own, so that
// nothing which the host's kernel has yet to write can reach the disk.
func TestAPowerCutKeepsWhatWasSynced(t *testing.T) {
	top := Must(TempDir("cut"))(t)
	image, mount := filepath.Join(top, "image"), filepath.Join(top, "m")
	t.Cleanup(func() { Check(t, errors.Join(volume.Unmount(mount), os.RemoveAll(top))) })
	run := func(script string) string {
		output, err := exec.Command("sh", "-ec", script, image, mount, string(golden)).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	device := run(`mkdir $1; truncate -s 4G $0; mkfs.btrfs -q $0 >&-; mount -o loop,commit=3600 $0 $1; cp -a --sparse=always $2 $1/d; sync -f $1; findmnt -no SOURCE $1`)
	config := testConfig(DataDir(filepath.Join(mount, "d")))
	t.Cleanup(func() { Check(t, config.Cgroup.Remove()) })

	defer func(usual time.Duration) { syncDelay = usual }(syncDelay)
	syncDelay = time.Hour
	m := Must(Open(t.Context(), config))(t)
	s := startClaimed(t, m, "owner")
	sh(t, s, "echo synced >/root/note; sync /root/note")
	loop := Must(os.Open(device))(t)
	status := Must(unix.IoctlLoopGetStatus64(int(loop.Fd())))(t)
	status.Sizelimit = 4096
	Check(t, errors.Join(unix.IoctlLoopSetStatus64(int(loop.Fd()), status), loop.Close()))
	s.End(Exit{Reason: "the power was cut"})
	s.files.Lock()
	s.removed = true
	s.files.Unlock()
	Check(t, errors.Join(m.lock.Close(), volume.Unmount(mount)))
	run(`mount -o loop $0 $1`)

	m = open(t, config)
	Contains(t, "the reason", m.Get(s.ID).Exit().Reason, "loses power")
	Equal(t, "whether the disk may lack something", capture(t, m.Get(s.ID), hostapi.Capture{Snapshot: "kept", DiskOnly: true}).Unflushed, true)
	booted := claimWith(t, m, "owner", func(claim *hostapi.Claim) {
		claim.Sandbox.Generation, claim.Step, claim.Snapshot, claim.Boot = 3, 1, "kept", true
	})
	Equal(t, "what it has", sh(t, booted, "echo $HOSTNAME $(</root/note) $(</etc/machine-id)"), "owner synced "+s.MachineID)
}

func TestTheCacheEvictsOnlyWhatIsStoredAndUnused(t *testing.T) {
	config := cloneGolden(t)
	m := open(t, config)
	s := startClaimed(t, m, "owner")
	for i, id := range []string{"inuse", "older", "unstored", "newer", "fresh"} {
		capture(t, s, hostapi.Capture{Snapshot: id, DiskOnly: true})
		if id != "unstored" {
			Check(t, m.MarkStored(t.Context(), id))
		}
		if id != "fresh" {
			Check(t, os.Chtimes(Must(m.snapshotDir(id))(t), time.Time{}, time.Now().Add(time.Duration(i-9)*time.Hour)))
		}
	}
	m.update(func() { s.origin.Latest = []string{"inuse"} })
	each := int(usedMB(Must(m.snapshotDir("fresh"))(t)))
	for _, test := range []struct {
		limit int
		want  string
	}{{4 * each, "[fresh inuse newer older unstored]"}, {each * 5 / 2, "[fresh inuse newer unstored]"}, {1, "[fresh inuse unstored]"}} {
		m.config.CacheMB = test.limit
		m.TrimCache()
		Equal(t, fmt.Sprint("what is left within ", test.limit), fmt.Sprint(Must(m.Snapshots(t.Context()))(t)), test.want)
	}
}
