package e2e_test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/driver/vmm/firecracker"
	"github.com/yurt-sandbox/yurt/driver/vmm/qemu"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/bench"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// floor makes copies of a pool's guest, which are driven through the hypervisor and the agent alone.
type floor struct {
	b          *testing.B
	hypervisor vmm.Hypervisor
	size       api.Resources
	// base is the snapshot that the pool's own VMs are restored from.
	base string
}

func floorOf(b *testing.B, run *bench.Bench) floor {
	find := func(name string) string { return Must(setup.Find(name))(b) }
	f := floor{b: b, size: run.Pool.Resources}
	if Hypervisor() == task.Firecracker {
		f.hypervisor = Must(firecracker.New(b.Context(), find("firecracker"), find("jailer")))(b)
	} else {
		f.hypervisor = Must(qemu.New(b.Context(), find("qemu-system-x86_64")))(b)
	}
	sandbox := Must(run.Sandbox(b.Context()))(b)
	dir, _ := slotOf(b, sandbox.ID)
	var record struct{ Origin hostapi.Lineage }
	Check(b, errors.Join(atomicfile.ReadJSON(filepath.Join(dir, "slot.json"), &record), client.DeleteSandbox(b.Context(), sandbox.ID)))
	for _, path := range Must(filepath.Glob(filepath.Join(string(local.VMs()), "bases", "*", "snapshot.json")))(b) {
		var described hostapi.Snapshot
		if Check(b, atomicfile.ReadJSON(path, &described)); described.Lineage == record.Origin {
			f.base = filepath.Dir(path)
		}
	}
	Equal(b, "whether the pool's base was found", f.base != "", true)
	return f
}

type bareVM struct {
	*machine.Machine
	b   *testing.B
	dir string
}

func (f floor) restore(snapshot string) bareVM {
	b := f.b
	dir := Must(os.MkdirTemp(string(local.VMs()), "bare"))(b)
	b.Cleanup(func() { Check(b, os.RemoveAll(dir)) })
	spec := vmm.Spec{
		Dir: filepath.Join(dir, "vm"), Disk: filepath.Join(dir, vmm.DiskFile), BootDir: local.VMs().Boot(), UID: local.FirstUID() + slot.UIDCount - 1,
		VCPUs: f.size.VCPUs, MemoryMB: f.size.MemoryMB, Snapshot: snapshot, Captured: snapshot != f.base,
	}
	Check(b, disk.Clone(filepath.Join(snapshot, vmm.DiskFile), spec.Disk))
	for _, name := range vmm.Drives() {
		file := Must(os.OpenFile(filepath.Join(dir, name), os.O_CREATE, 0o600))(b)
		Check(b, errors.Join(file.Chown(spec.UID, spec.UID), file.Close()))
	}
	return bareVM{Must(machine.Start(b.Context(), f.hypervisor, spec, local.Cgroup().Child(filepath.Base(dir))))(b), b, dir}
}

// warm returns a VM in the state of a warm slot's.
func (f floor) warm() bareVM {
	vm := f.restore(f.base)
	Check(f.b, errors.Join(slot.Exercise(f.b.Context(), vm.Machine, rand.Text()), vm.Pause(f.b.Context())))
	return vm
}

func (vm bareVM) run(start agent.Start, stream agent.Stream) error {
	start.ID, start.Follow = rand.Text(), true
	status, err := vm.Agent.Start(vm.b.Context(), start, nil, stream)
	Equal(vm.b, "the exit code", status.ExitCode, 0)
	return err
}

func (vm bareVM) runTrue() error {
	return vm.run(agent.Start{Argv: []string{"/bin/true"}}, agent.Stream{})
}

// suspend ends the VM once its snapshot is on disk.
func (vm bareVM) suspend() (snapshot string) {
	b := vm.b
	snapshot = Must(os.MkdirTemp(vm.dir, ""))(b)
	Check(b, errors.Join(vm.Pause(b.Context()), vm.Capture(b.Context(), vm.ID().PID, snapshot)))
	Check(b, disk.Clone(filepath.Join(vm.dir, vmm.DiskFile), filepath.Join(snapshot, vmm.DiskFile)))
	for _, name := range []string{vmm.MemoryFile, vmm.StateFile, vmm.DiskFile} {
		Check(b, atomicfile.Sync(filepath.Join(snapshot, name)))
	}
	Check(b, vm.Destroy())
	return snapshot
}

func (vm bareVM) upload() error {
	payload := bench.Payload()
	file := agent.File{Verb: agent.FileWrite, Path: []byte(bench.TransferPath), Token: rand.Text(), Length: int64(len(payload))}
	for part := range slices.Chunk(payload, 1<<20) {
		file.Last = file.Offset+int64(len(part)) == file.Length
		if _, err := vm.Agent.File(vm.b.Context(), file, part, agent.Stream{}); err != nil {
			return err
		}
		file.Offset += int64(len(part))
	}
	return nil
}

func (vm bareVM) download() error {
	return receive(func(stream agent.Stream) error {
		_, err := vm.Agent.File(vm.b.Context(), agent.File{Verb: agent.FileRead, Path: []byte(bench.TransferPath)}, nil, stream)
		return err
	})
}

func (vm bareVM) output() error {
	return receive(func(stream agent.Stream) error {
		return vm.run(agent.Start{Argv: []string{"cat", bench.TransferPath}}, stream)
	})
}

func receive(from func(agent.Stream) error) error {
	var received bench.Receiver
	err := from(agent.Stream{Output: func(output agent.Output) error { _, err := received.Write(output.Data); return err }})
	return cmp.Or(err, received.Whole())
}
