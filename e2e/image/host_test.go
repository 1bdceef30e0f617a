package image_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	// The process's secret is only in its memory, so it can have come through nothing but a snapshot of that.
	startKeeper = `setsid -f env SECRET=in-memory sleep 1d </dev/null >/dev/null 2>&1`
	askKeeper   = `grep -aoh "SECRET=in-m[e]mory" /proc/$(pgrep -x sleep)/environ`
	keptSecret  = "SECRET=in-memory"
)

func TestTheHostImage(t *testing.T) {
	disk := buildImage(t)
	t.Run("keeps no credential or identity", func(t *testing.T) { checkSealed(t, disk) })
	m := boot(t, disk)
	// Each step starts from the machine as the last left it.
	for _, step := range []struct {
		name string
		run  func(*testing.T, *vm)
	}{
		{"has Firecracker's host settings", checkSettings},
		{"runs Consul and Vault", checkServers},
		{"runs a service in Nomad's chroot", checkExec},
		{"keeps a sandbox through an upgrade and a reboot", checkFleetHost},
		{"keeps the one-machine stack's through a reboot", checkOneMachine},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, m) }) {
			return
		}
	}
}

func checkSettings(t *testing.T, m *vm) {
	for script, want := range map[string]string{
		"findmnt -no SOURCE,FSTYPE /var/lib/yurt/vms":         "/dev/vdb btrfs",
		"findmnt -no FSTYPE /sys/fs/cgroup":                   "cgroup2",
		"findmnt -no OPTIONS /sys/fs/cgroup":                  "nsdelegate,favordynmods",
		"cat /proc/cmdline":                                   "quiet loglevel=1",
		"cat /sys/module/kvm/parameters/min_timer_period_us":  "500",
		"cat /sys/module/kvm/parameters/nx_huge_pages":        "never",
		"cat /sys/kernel/mm/ksm/run":                          "2",
		"ls /var/lib/yurt/vms/templates | xargs":              "base code-interpreter-v1 scratch",
		"systemctl is-enabled consul vault yurt | xargs || :": "disabled disabled disabled",
	} {
		Contains(t, script, m.run(t, script), want)
	}
	Equal(t, "the length of the machine id", len(m.run(t, "cat /etc/machine-id")), 32)

	m.run(t, "dd if=/dev/zero of=/swap bs=1M count=8; chmod 600 /swap; mkswap /swap; swapon /swap; yurt-tune")
	Equal(t, "the swap in use", m.run(t, "swapon --show"), "")

	// The emulated CPU has no second thread, so a file stands in for the kernel's switch.
	const smt = `echo on >smt; YURT_SMT=%s unshare -m sh -c 'mount --bind smt /sys/devices/system/cpu/smt/control && yurt-tune'; cat smt`
	Equal(t, "SMT by default", m.run(t, fmt.Sprintf(smt, "")), "off")
	Equal(t, "SMT when asked for", m.run(t, fmt.Sprintf(smt, "on")), "on")
}

func checkServers(t *testing.T, m *vm) {
	m.run(t, "systemctl start consul vault")
	m.eventually(t, "curl -sf 127.0.0.1:8500/v1/status/leader | grep 8300")
	m.eventually(t, "curl -sf 127.0.0.1:8200/v1/sys/seal-status")
	Contains(t, "Vault's answer", m.run(t, `curl -sf 127.0.0.1:8200/v1/sys/init -d '{"secret_shares": 1, "secret_threshold": 1}' | jq keys`), "root_token")
	Equal(t, "the owners of their data", m.run(t, "stat -c %U /var/lib/consul/raft /var/lib/vault/core | xargs"), "consul vault")
	m.run(t, "systemctl stop consul vault")
	Equal(t, "how they stopped", m.run(t, "systemctl show -P Result consul vault | xargs"), "success success")
}

func checkExec(t *testing.T, m *vm) {
	m.run(t, "nomad job run -detach /root/gateway.nomad.hcl")
	Equal(t, "the allocation", m.eventually(t, "curl -sf 127.0.0.1:4646/v1/job/gateway/allocations | jq -r '.[0].ClientStatus' | grep -E 'complete|failed'"), "complete")
	Contains(t, "its output", m.run(t, "cat /var/lib/nomad/alloc/*/alloc/logs/gateway.stdout.0"), "yurt version")
}

// checkFleetHost makes the calls that the control plane would, through the host service.
func checkFleetHost(t *testing.T, m *vm) {
	ctx, driver := t.Context(), m.driver()
	claim := hostapi.Claim{
		Sandbox: hostapi.Sandbox{ID: "kept", Generation: 1}, Step: 1, Pool: "base",
		Shape: task.Shape{Template: "base", Hypervisor: task.Firecracker, Resources: api.Resources{VCPUs: 1, MemoryMB: 256, DiskMB: 1024}},
	}
	awaitSlot := func(state hostapi.SlotState) (found hostapi.Slot) {
		t.Helper()
		await(t, func() error {
			inventory, err := driver.Inventory(ctx, 0)
			if i := slices.IndexFunc(inventory.Slots, func(slot hostapi.Slot) bool { return slot.State == state }); i >= 0 {
				found = inventory.Slots[i]
				return nil
			}
			return fmt.Errorf("no slot is %s among %+v: %w", state, inventory.Slots, err)
		})
		return found
	}
	claimSlot := func() hostapi.Slot {
		t.Helper()
		m.run(t, "curl -sf 127.0.0.1:4646/v1/job/yurt-pool-base/dispatch -d {}")
		awaitSlot(hostapi.SlotWarm)
		return Must(driver.Claim(ctx, claim))(t)
	}
	inside := func(slot hostapi.Slot, script string) string {
		t.Helper()
		return m.eventually(t, fmt.Sprintf("nomad alloc exec -i=false -t=false -job '%s' sh -c '%s'", slot.Job, script))
	}

	m.run(t, "nomad job run -var hypervisor=firecracker -var memory_mb=256 -var disk_mb=1024 /usr/share/yurt/jobs/pool.nomad.hcl")
	slot := claimSlot()
	Equal(t, "the hypervisor", slot.Hypervisor, task.Firecracker)
	Equal(t, "the sandbox's name", inside(slot, startKeeper+"; hostname"), "kept")

	const vmm = "cat /sys/fs/cgroup/yurt/*/cgroup.procs | xargs ps -o pid=,comm= | grep firecracker"
	before := m.run(t, vmm)
	_, err := m.try("yurt machine park")
	Contains(t, "the error of parking under a live Nomad", fmt.Sprint(err), "stop Nomad first")
	provisionAgain(t, m)
	m.run(t, "systemctl reload yurt-machine; systemctl restart nomad")
	awaitSlot(hostapi.SlotClaimed)
	Equal(t, "the secret after an upgrade", inside(slot, askKeeper), keptSecret)
	Equal(t, "the hypervisor after an upgrade", m.run(t, vmm), before)

	m.reboot(t)
	Contains(t, "the last boot's log", m.run(t, "journalctl --boot=-1 --unit=nomad | tail -n 3"), "nomad.service: Deactivated successfully")
	Equal(t, "that the shutdown saved it", awaitSlot(hostapi.SlotEnded).Parked, true)
	Must(driver.Capture(ctx, hostapi.Capture{Sandbox: claim.Sandbox, Snapshot: "parked"}))(t)
	claim.Snapshot, claim.Step, claim.Sandbox.Generation = "parked", 2, 2
	slot = claimSlot()
	Check(t, driver.SetPaused(ctx, hostapi.Pause{Sandbox: claim.Sandbox, Step: 2}))
	Equal(t, "the secret after a reboot", inside(slot, askKeeper), keptSecret)

	// A Nomad that is killed leaves its driver behind.
	m.run(t, `mkdir /run/systemd/system/nomad.service.d; printf '[Service]\nKillSignal=SIGKILL\n' >/run/systemd/system/nomad.service.d/kill.conf
		systemctl daemon-reload; systemctl stop yurt-machine`)
	Contains(t, "the log of a stop", m.run(t, "journalctl --boot --unit=yurt-machine"), "Sandboxes saved: 1.")
	m.run(t, "systemctl disable --now nomad nomad-server yurt-machine")
}

// provisionAgain runs the script by hand, which also installs the package over itself.
func provisionAgain(t *testing.T, m *vm) {
	m.run(t, "curl -sfO "+m.seed+"yurt.deb; cp -r /usr/share/yurt/packer .")
	const provision = `echo -n jailer file:///srv/supplies/jailer.tgz $(sha256sum <%s | cut -c-64) jailer >packer/releases.txt; packer/provision.sh yurt.deb`
	_, err := m.try(fmt.Sprintf(provision, "/dev/null"))
	Contains(t, "the error for a wrong checksum", fmt.Sprint(err), "does not have the SHA-256")
	m.run(t, fmt.Sprintf(provision, "/srv/supplies/jailer.tgz"))
	Contains(t, "the host's settings", m.run(t, "cat /etc/default/yurt-machine"), "/dev/vdb")
}

func checkOneMachine(t *testing.T, m *vm) {
	const yurt = "yurt --state-dir /var/lib/one "
	m.run(t, `printf 'YURT_STATE_DIR=/var/lib/one\nYURT_UP_OPTIONS="--direct --hypervisor firecracker --code-interpreter=false"\n' >/etc/default/yurt
		systemctl enable --now yurt`)
	id := m.run(t, yurt+"create 2>/dev/null")
	m.run(t, fmt.Sprintf("%s exec %s -- sh -c '%s'", yurt, id, startKeeper))
	ask := fmt.Sprintf("%s exec %s -- sh -c '%s'", yurt, id, askKeeper)

	// Another build, whose services a reload must leave running.
	m.run(t, "cd /usr/lib/yurt; cp yurt new; echo >>new; mv new yurt; systemctl reload yurt; cmp yurt /var/lib/one/bin/yurt; "+yurt+"status")
	Equal(t, "the secret after a reload", m.eventually(t, ask), keptSecret)
	m.reboot(t)
	Equal(t, "the secret after a reboot", m.eventually(t, ask), keptSecret)

	m.run(t, "dpkg --remove yurt")
	Contains(t, "the log of the removal", m.run(t, "journalctl --boot --unit=yurt"), "Sandboxes saved: 1.")
}
