package slot

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestModulesLoadOnDemandAndFollowTheRunningKernel(t *testing.T) {
	skipWhenNested(t)
	m := open(t, cloneGolden(t))
	s := startClaimed(t, m, "first")
	const loaded = `while read name _; do case $name in binfmt_misc|veth|tun|dummy) echo $name; esac; done </proc/modules`
	Equal(t, "the modules before any use", sh(t, s, loaded), "")
	// The kernel asks for these by a file system's name and by a device's number.
	Equal(t, "the modules after it", sh(t, s, "mount -t binfmt_misc none /mnt; : </dev/net/tun; "+loaded), "tun\nbinfmt_misc")
	Equal(t, "what kmod would find", sh(t, s, "cd /lib/modules/$(</proc/sys/kernel/osrelease) && echo modules.dep.bi?"), "modules.dep.bin")
	capture(t, s, hostapi.Capture{Snapshot: "old", StopAt: 1})
	Check(t, m.Release(t.Context(), s.Sandbox()))

	// To the kernel in the snapshot, another's modules are worth as much as these.
	spare, claim := startEmptySlot(t, m), claimFor("second")
	Check(t, os.WriteFile(filepath.Join(m.config.DataDir.Boot(), vmm.ModulesFile), randomBytes(4096), 0))
	claim.Snapshot = "old"
	Must(m.Claim(t.Context(), claim))(t)
	Check(t, m.SetPaused(t.Context(), hostapi.Pause{Sandbox: claim.Sandbox}))
	Equal(t, "the modules on a host with others", sh(t, spare, "echo 3 >/proc/sys/vm/drop_caches; modprobe dummy numdummies=2; echo /sys/class/net/dummy*"),
		"/sys/class/net/dummy0 /sys/class/net/dummy1")
}

func startEmptySlot(t *testing.T, m *Manager) *Slot {
	spec := warmSpec()
	spec.Empty = true
	return Must(m.Start(t.Context(), spec, func(string) {}))(t)
}
