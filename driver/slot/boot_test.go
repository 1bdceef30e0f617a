package slot

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/machine"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// skipWhenNested is for tests of the guest alone, which are slow in the nested host.
func skipWhenNested(t *testing.T) {
	if Hypervisor() == task.Firecracker && !Soak() {
		t.Skip("`make soak` runs this under Firecracker")
	}
}

func TestAnEmptyDiskBootsAndLoadsModules(t *testing.T) {
	skipWhenNested(t)
	m := open(t, cloneGolden(t))
	empty := filepath.Join(string(m.config.DataDir), "empty")
	Check(t, disk.Format(t.Context(), m.config.Mke2fs, empty, 64))
	Check(t, m.withScratchVM(t.Context(), m.hypervisor, empty, testShape.Resources, func(vm *machine.Machine, _ string) error {
		namesIn := func(path string) string {
			var names []string
			for _, entry := range Must(vm.Agent.File(t.Context(), agent.File{Verb: agent.FileList, Path: []byte(path), Length: 1000}, nil, agent.Stream{}))(t).Entries {
				names = append(names, filepath.Base(string(entry.Path)))
			}
			return strings.Join(names, " ")
		}
		modprobe := func(args ...string) string {
			r := &result{}
			Must(vm.Agent.Start(t.Context(), agent.Start{ID: newID(), Argv: append([]string{"/dev/yurt/modprobe"}, args...), Follow: true}, nil, r.stream()))(t)
			return r.stderr.String()
		}
		Check(t, Exercise(t.Context(), vm, newMachineID()))
		// No /lib, which the image that is unpacked here may want as a link.
		Equal(t, "what the boot made", namesIn("/"), "dev etc lost+found proc run sys tmp")
		Equal(t, "the errors", modprobe("-q", "--", "rtnl-link-bridge"), "")
		Contains(t, "the modules", namesIn("/sys/module"), " bridge ")
		Contains(t, "the refusal", modprobe("absent"), `no module "absent"`)
		usage, err := vm.Agent.Usage(t.Context())
		Equal(t, "whether the disk has grown", usage.DiskLimitBytes > 1800<<20, true)
		return err
	}))
}

func TestABootFromAFullDiskClearsRunAndRenewsTheModules(t *testing.T) {
	skipWhenNested(t)
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "rebooted")
	sh(t, s, `set -e; cd /run; mkdir app; chown user app
		for file in daemon.pid app/pid app/.s.5432.lock lock/held app/settings granted.pid; do echo 7 >$file; done
		: >shipped.pid; chown user granted.pid app/*
		python3 -ISc "import _socket as s; s.socket(s.AF_UNIX).bind('app/socket')"
		ln -sf /nowhere /etc/resolv.conf; echo x >/sys/fs/ext4/vda1/trigger_fs_error; rmdir /tmp; echo spoilt >/dev/vda2
		fallocate -l 3G /full 2>/dev/null || true; cat /dev/zero >/rest 2>/dev/null || sync`)
	Equal(t, "a command on a full disk", sh(t, s, "mkdir /more 2>&1 || true"), "mkdir: cannot create directory ‘/more’: No space left on device")
	usage := Must(guestOf(t, s).Usage(t.Context()))(t)
	Equal(t, "the room that the guest says is left", usage.DiskLimitBytes-usage.DiskBytes, 0)
	size := Must(os.Stat(s.diskPath()))(t).Size()
	capture(t, s, hostapi.Capture{Snapshot: "full", StopAt: 1, DiskOnly: true})

	s = claimWith(t, m, "rebooted", func(claim *hostapi.Claim) {
		claim.Sandbox.Generation++
		claim.Snapshot, claim.Boot, claim.Step = "full", true, 2
	})
	Equal(t, "what is left in /run", sh(t, s, `find /run \( -type f -o -type s \) \( -name '*pid' -o -path '/run/app/*' -o -path '/run/lock/*' \) -printf '%P %u %s\n' | sort`),
		"app/settings user 2\ngranted.pid user 0\nshipped.pid root 0")
	Equal(t, "a file system that is a module", sh(t, s, "rm /full; mount -t binfmt_misc none /mnt; cat /mnt/status"), "enabled")
	Equal(t, "the disk's size", Must(os.Stat(s.diskPath()))(t).Size(), size)
}
