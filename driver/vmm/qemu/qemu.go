// Package qemu runs VMs under software emulation, where KVM cannot boot a guest.
package qemu

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/jail"
	"github.com/yurt-sandbox/yurt/driver/netns"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// cpuModel is x86-64-v2, which current binary packages assume. Without arat an
// idle guest ticks 250 times a second.
const cpuModel = "qemu64,+arat,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+lahf-lm,+rdrand,-svm"

// Emulation has no speculation to mitigate. Translated code is cached by address,
// so random addresses would have each program translated anew at every start.
const kernelArgs = vmm.KernelArgs + " reboot=t tsc=reliable mitigations=off norandmaps"

// Hypervisor implements vmm.Hypervisor.
type Hypervisor struct {
	binary, version string
	tscKHz          int
}

// New checks the qemu-system-x86_64 at binary.
func New(ctx context.Context, binary string) (*Hypervisor, error) {
	binary, err := filepath.EvalSymlinks(binary)
	if err != nil {
		return nil, fmt.Errorf("find QEMU: %w", err)
	}
	banner, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", binary, err)
	}
	// An emulated guest reads the host's counter, and hangs trying to calibrate it.
	// On x86, BogoMIPS is that counter's rate in MHz, doubled.
	bogoMIPS, err := strconv.ParseFloat(vmm.CPUInfo("bogomips"), 64)
	if err != nil {
		return nil, fmt.Errorf("read the CPU's clock rate from /proc/cpuinfo: %w", err)
	}
	version, _, _ := strings.Cut(string(banner), "\n")
	return &Hypervisor{binary: binary, version: version, tscKHz: int(bogoMIPS * 500)}, nil
}

// Name implements vmm.Hypervisor.
func (*Hypervisor) Name() string { return task.QEMU }

// Class implements vmm.Hypervisor. The rate is rounded, as it varies between boots.
func (h *Hypervisor) Class() string {
	return fmt.Sprintf("%s; %s; %s; %d MHz", h.version, cpuModel, kernelArgs, (h.tscKHz+500)/1000)
}

// HeadroomMB implements vmm.Hypervisor. It is for translated code.
func (*Hypervisor) HeadroomMB() int { return 128 }

// SnapshotMode implements vmm.Hypervisor.
func (*Hypervisor) SnapshotMode(name string) os.FileMode {
	if name == vmm.MemoryFile {
		return memoryMode
	}
	return 0o444
}

// Attach implements vmm.Hypervisor.
func (*Hypervisor) Attach(dir string) vmm.VM {
	return &vm{dir: dir, monitor: monitor{socket: monitorSocket(dir)}}
}

func jailRoot(dir string) string { return filepath.Join(dir, "root") }

func monitorSocket(dir string) string { return filepath.Join(dir, "qmp") }

// Prepare implements vmm.Hypervisor. The tap and the monitor are passed as
// descriptors, so the jail has no device and no writable directory.
func (h *Hypervisor) Prepare(spec vmm.Spec, network *netns.Namespace) (jail.Command, error) {
	root := jailRoot(spec.Dir)
	if err := spec.Furnish(root); err != nil {
		return jail.Command{}, err
	}
	if spec.Snapshot == "" {
		if err := createMemory(filepath.Join(root, vmm.MemoryFile), spec); err != nil {
			return jail.Command{}, err
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: monitorSocket(spec.Dir)})
	if err != nil {
		return jail.Command{}, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	monitor, err := listener.File()
	if err != nil {
		return jail.Command{}, err
	}
	tap, err := network.OpenTap()
	if err != nil {
		_ = monitor.Close()
		return jail.Command{}, err
	}
	return jail.Command{Argv: h.argv(spec), Files: []*os.File{monitor, tap}, Root: root, ReadOnly: h.libraries()}, nil
}

func createMemory(path string, spec vmm.Spec) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	if err := os.Truncate(path, int64(spec.MemoryMB)<<20); err != nil {
		return err
	}
	return os.Chown(path, spec.UID, spec.UID)
}

// libraries lists what a dynamically linked QEMU loads its code and firmware from.
func (h *Hypervisor) libraries() []string {
	dirs := []string{"/usr", "/lib", "/lib64"}
	if prefix := filepath.Dir(filepath.Dir(h.binary)); !strings.HasPrefix(prefix+"/", "/usr/") {
		dirs = append(dirs, filepath.Dir(h.binary), filepath.Join(prefix, "lib"), filepath.Join(prefix, "share"))
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { _, err := os.Stat(dir); return err != nil })
}

func (h *Hypervisor) argv(spec vmm.Spec) []string {
	// A booting VM writes through to its memory file, which becomes the snapshot.
	// A restored one maps that file privately.
	share := "on"
	if spec.Snapshot != "" {
		share = "off"
	}
	argv := []string{
		h.binary, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", "microvm,rtc=on,memory-backend=ram",
		"-accel", "tcg,tb-size=64",
		"-cpu", cpuModel,
		"-smp", strconv.Itoa(spec.VCPUs),
		"-m", strconv.Itoa(spec.MemoryMB),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%dM,mem-path=/%s,share=%s", spec.MemoryMB, vmm.MemoryFile, share),
		"-chardev", "socket,id=qmp,fd=3,server=on,wait=off", "-mon", "chardev=qmp,mode=control",
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-global", "virtio-mmio.force-legacy=false",
		"-netdev", "tap,id=net,fd=4", "-device", "virtio-net-device,netdev=net,mac=" + agent.GuestMAC,
		"-device", "virtio-rng-device",
	}
	for _, name := range vmm.Drives() {
		argv = append(argv, "-drive", fmt.Sprintf(
			"id=%s,if=none,format=raw,file=/%[1]s,file.locking=off,discard=unmap,werror=report,throttling.group=disks,throttling.bps-total=%d,throttling.iops-total=%d",
			name, vmm.DiskBytesPerSecond, vmm.DiskOpsPerSecond), "-device", "virtio-blk-device,drive="+name)
	}
	if spec.Captured {
		argv = append(argv, capturedArgs...)
	}
	if spec.Snapshot != "" {
		return append(argv, "-S", "-incoming", "defer")
	}
	return append(argv,
		"-kernel", "/"+vmm.KernelFile, "-initrd", "/"+vmm.InitramfsFile,
		"-append", fmt.Sprintf("%s tsc_early_khz=%d", kernelArgs, h.tscKHz))
}
