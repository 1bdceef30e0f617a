package nested

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/internal/setup"
)

// CPU is QEMU's model of one that can run KVM. AMD's is the only virtualisation that it emulates.
const CPU = "EPYC,+svm,+npt,check=off"

// bootTimeout is generous: booting takes seconds on an idle host.
const bootTimeout = 3 * time.Minute

var kernelArgs = []string{
	"console=ttyS0", "loglevel=4", "panic=-1",
	// The emulated timers are too uneven for the kernel's cross-checks.
	"tsc=reliable", "no_timer_check",
	// Slow under emulation, and they guard nothing here.
	"mitigations=off", "init_on_alloc=0", "cryptomgr.notests", "audit=0", "nowatchdog",
	"rdinit=/busybox", "--", "sh", "/init.sh",
}

type machine struct {
	kernel    string
	memoryMB  int
	initramfs *os.File
	scratch   *os.File
}

// run boots the machine, copies the command's output, and returns its exit code.
func (m machine) run(ctx context.Context, endMarker string, output io.Writer) (int, error) {
	var console tail
	code, err := m.runLogged(ctx, endMarker, output, &console)
	if err != nil {
		return 0, fmt.Errorf("%w; the console ended with:\n%s", cmp.Or(ctx.Err(), err), &console)
	}
	return code, nil
}

func (m machine) runLogged(ctx context.Context, endMarker string, output, console io.Writer) (int, error) {
	qemu, err := setup.Find("qemu-system-x86_64")
	if err != nil {
		return 0, err
	}
	share, stopSharing, err := shareRoot(ctx, console)
	if err != nil {
		return 0, err
	}
	defer stopSharing()
	defer share.Close()
	port, portInQEMU, err := socketPair()
	if err != nil {
		return 0, err
	}
	defer port.Close()

	cmd := exec.CommandContext(ctx, qemu, m.qemuArgs()...)
	cmd.ExtraFiles = []*os.File{m.initramfs, m.scratch, share, portInQEMU}
	cmd.Stdout, cmd.Stderr = console, console
	keyboard, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	defer keyboard.Close()
	go Nudge(keyboard)
	stopQEMU, err := start(cmd, nil)
	// With our copy closed, the port ends when QEMU does.
	_ = portInQEMU.Close()
	if err != nil {
		return 0, fmt.Errorf("start QEMU: %w", err)
	}
	defer stopQEMU()

	// init.sh sends one byte just before it starts the command.
	timeout := time.AfterFunc(bootTimeout, stopQEMU)
	_, err = io.ReadFull(port, make([]byte, 1))
	if !timeout.Stop() {
		return 0, fmt.Errorf("the machine did not boot within %v", bootTimeout)
	}
	if err != nil {
		return 0, errors.New("the machine did not boot")
	}
	return copyUntilExit(output, port, endMarker)
}

// Nudge interrupts the machine until its console closes. QEMU can overlook an interrupt
// that comes while it enters or leaves a nested guest, until the next one. If that was
// the timer's, there would be no next one.
func Nudge(keyboard io.Writer) {
	// The terminal swallows XON.
	for _, err := keyboard.Write([]byte{0x11}); err == nil; _, err = keyboard.Write([]byte{0x11}) {
		time.Sleep(200 * time.Millisecond)
	}
}

// qemuArgs refers to the command's ExtraFiles, which are numbered from 3.
func (m machine) qemuArgs() []string {
	return []string{
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot",
		"-machine", "q35,memory-backend=ram,sata=off,smbus=off,i8042=off", "-accel", "tcg", "-smp", "1",
		"-cpu", CPU,
		// Shared, because virtiofsd reads and writes it directly.
		"-m", fmt.Sprint(m.memoryMB), "-object", fmt.Sprintf("memory-backend-memfd,id=ram,share=on,size=%dM", m.memoryMB),
		"-kernel", m.kernel, "-append", strings.Join(kernelArgs, " "), "-initrd", "/proc/self/fd/3",
		"-drive", "file=/proc/self/fd/4,format=raw,if=virtio,cache=unsafe",
		"-chardev", "socket,id=share,fd=5", "-device", "vhost-user-fs-pci,chardev=share,tag=host",
		"-chardev", "socket,id=port,fd=6", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port,nr=1",
		"-device", "virtio-rng-pci",
		"-serial", "stdio",
	}
}
