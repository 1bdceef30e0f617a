package e2e_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/driver/vmm/firecracker"
	"github.com/yurt-sandbox/yurt/driver/vmm/qemu"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	lifecycleRounds = 15
	changeTenMiB    = "head -c 10M /dev/urandom >/dev/shm/changed"
)

// bareVM is a guest that the benchmark drives through its hypervisor and its agent alone.
type bareVM struct {
	*machine.Machine
	dir  string
	size api.Resources
}

func restoreBare(b *testing.B, hypervisor vmm.Hypervisor, snapshot string, size api.Resources) bareVM {
	dir := Must(os.MkdirTemp(string(local.VMs()), "bare"))(b)
	b.Cleanup(func() { Check(b, os.RemoveAll(dir)) })
	spec := vmm.Spec{
		Dir: filepath.Join(dir, "vm"), Disk: filepath.Join(dir, vmm.DiskFile), BootDir: local.VMs().Boot(), UID: local.FirstUID() + slot.UIDCount - 1,
		VCPUs: size.VCPUs, MemoryMB: size.MemoryMB, Snapshot: snapshot, Captured: true,
	}
	Check(b, disk.Clone(filepath.Join(snapshot, vmm.DiskFile), spec.Disk))
	for _, name := range vmm.Drives() {
		file := Must(os.OpenFile(filepath.Join(dir, name), os.O_CREATE, 0o600))(b)
		Check(b, errors.Join(file.Chown(spec.UID, spec.UID), file.Close()))
	}
	vm := bareVM{Must(machine.Start(b.Context(), hypervisor, spec, local.Cgroup().Child(filepath.Base(dir))))(b), dir, size}
	Check(b, vm.Agent.Thaw(b.Context(), agent.Thaw{UnixNano: time.Now().UnixNano(), Entropy: []byte(rand.Text() + rand.Text())}))
	vm.run(b, agent.Start{Argv: []string{"/bin/true"}})
	return vm
}

func (vm bareVM) run(b *testing.B, start agent.Start) {
	start.ID, start.Follow = rand.Text(), true
	Equal(b, "the exit code", Must(vm.Agent.Start(b.Context(), start, nil, agent.Stream{}))(b).ExitCode, 0)
}

func (vm bareVM) capture(b *testing.B) (snapshot string) {
	snapshot = Must(os.MkdirTemp(vm.dir, ""))(b)
	Check(b, errors.Join(vm.Pause(b.Context()), vm.Capture(b.Context(), vm.ID().PID, snapshot)))
	Check(b, disk.Clone(filepath.Join(vm.dir, vmm.DiskFile), filepath.Join(snapshot, vmm.DiskFile)))
	return snapshot
}

// BenchmarkLifecycle has each round do the same to a sandbox and to a bare copy of its guest.
func BenchmarkLifecycle(b *testing.B) {
	find := func(name string) string { return Must(setup.Find(name))(b) }
	var hypervisor vmm.Hypervisor
	if Hypervisor() == task.Firecracker {
		hypervisor = Must(firecracker.New(b.Context(), find("firecracker"), find("jailer")))(b)
	} else {
		hypervisor = Must(qemu.New(b.Context(), find("qemu-system-x86_64")))(b)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\n%d rounds on %s\tYurt p50 ms\tYurt p90 ms\tbare p50 ms\tp50 / bare\n", lifecycleRounds, Hypervisor())
	for _, memoryMB := range []int{256, 2048} {
		times := timeLifecycle(b, hypervisor, memoryMB)
		for _, work := range []string{"suspend", "wake", "fork"} {
			ours, bare := times[work], times["bare "+work]
			fmt.Fprintf(table, "%s at %d MiB\t%.0f\t%.0f\t%.0f\t%.2f\n", work, memoryMB, ours.percentile(50), ours.percentile(90), bare.percentile(50), ours.percentile(50)/bare.percentile(50))
		}
	}
	Check(b, table.Flush())
	b.ReportMetric(0, "ns/op")
}

func timeLifecycle(b *testing.B, hypervisor vmm.Hypervisor, memoryMB int) map[string]samples {
	pool := fmt.Sprint("bench", memoryMB)
	runPool(b, poolJob(b), pool, "warm=1", fmt.Sprint("memory_mb=", memoryMB))
	purgeLater(b, "yurt-pool-"+pool)
	times := map[string]samples{}
	timed := func(work string, do func()) {
		awaitPool(b, pool, func(pool api.Pool) bool { return pool.Warm == 1 && pool.Starting == 0 })
		time.Sleep(500 * time.Millisecond)
		began := time.Now()
		do()
		times[work] = append(times[work], time.Since(began))
	}
	runTrue := func(id string) {
		Equal(b, "the exit code", *Must(client.Run(b.Context(), id, api.RunCommand{Argv: []string{"/bin/true"}}))(b).ExitCode, 0)
	}

	// The first suspend, which also stores the template, is not timed.
	awaitPool(b, pool, func(pool api.Pool) bool { return pool.Warm == 1 })
	sandbox := create(b, api.CreateSandbox{Pool: pool})
	suspend(b, sandbox.ID)
	bare := restoreBare(b, hypervisor, filepath.Join(string(local.VMs()), "snapshots", latestSnapshot(b, sandbox.ID)), sandbox.Resources)
	for range lifecycleRounds {
		sh(b, sandbox.ID, changeTenMiB)
		timed("suspend", func() { suspend(b, sandbox.ID) })
		timed("wake", func() { runTrue(sandbox.ID) })
		var child string
		timed("fork", func() { child = Must(client.ForkSandbox(b.Context(), sandbox.ID, api.Fork{}))(b)[0].ID; runTrue(child) })
		Check(b, client.DeleteSandbox(b.Context(), child))

		bare.run(b, agent.Start{Shell: changeTenMiB})
		var snapshot string
		timed("bare suspend", func() {
			snapshot = bare.capture(b)
			for _, name := range []string{vmm.MemoryFile, vmm.StateFile, vmm.DiskFile} {
				Check(b, atomicfile.Sync(filepath.Join(snapshot, name)))
			}
			Check(b, bare.Destroy())
		})
		timed("bare wake", func() { bare = restoreBare(b, hypervisor, snapshot, bare.size) })
		var bareChild bareVM
		timed("bare fork", func() {
			snapshot = bare.capture(b)
			Check(b, bare.Resume(b.Context()))
			bareChild = restoreBare(b, hypervisor, snapshot, bare.size)
		})
		Check(b, bareChild.Destroy())
	}
	Check(b, errors.Join(bare.Destroy(), client.DeleteSandbox(b.Context(), sandbox.ID)))
	return times
}
