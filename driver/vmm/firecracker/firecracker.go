// Package firecracker runs VMs on KVM, under Firecracker's jailer.
package firecracker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/jail"
	"github.com/yurt-sandbox/yurt/driver/netns"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

const (
	jailID    = "vm"
	apiSocket = "api"
	anyNode   = -1
)

// Hypervisor implements vmm.Hypervisor.
type Hypervisor struct{ binary, jailer, class string }

// New checks the two programs and /dev/kvm. That KVM opens does not show that it
// can boot a guest.
func New(ctx context.Context, binary, jailer string) (*Hypervisor, error) {
	if binary == "" || jailer == "" {
		return nil, fmt.Errorf("firecracker and jailer are not installed")
	}
	if err := unix.Access("/dev/kvm", unix.R_OK|unix.W_OK); err != nil {
		return nil, fmt.Errorf("/dev/kvm: %w", err)
	}
	// The jailer names the jail after the real file.
	binary, err := filepath.EvalSymlinks(binary)
	if err != nil {
		return nil, fmt.Errorf("find Firecracker: %w", err)
	}
	banner, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", binary, err)
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return nil, err
	}
	version, _, _ := strings.Cut(string(banner), "\n")
	class := []string{version, vmm.CPUInfo("model name"), vmm.CPUInfo("flags"), unix.ByteSliceToString(host.Release[:])}
	return &Hypervisor{binary: binary, jailer: jailer, class: strings.Join(class, "; ")}, nil
}

// Name implements vmm.Hypervisor.
func (*Hypervisor) Name() string { return task.Firecracker }

// Class implements vmm.Hypervisor.
func (h *Hypervisor) Class() string { return h.class }

// HeadroomMB implements vmm.Hypervisor.
func (*Hypervisor) HeadroomMB() int { return 0 }

// SnapshotMode implements vmm.Hypervisor.
func (*Hypervisor) SnapshotMode(string) os.FileMode { return 0o444 }

// rootLink leads to the jail by a short path that does not depend on the binary's name.
func rootLink(dir string) string { return filepath.Join(dir, "root") }

// Prepare implements vmm.Hypervisor. The jailer is given no cgroup or namespace,
// because it is started inside both. Firecracker's own seccomp filter stays on.
func (h *Hypervisor) Prepare(spec vmm.Spec, _ *netns.Namespace) (jail.Command, error) {
	base := filepath.Join(spec.Dir, "jail")
	root := filepath.Join(base, filepath.Base(h.binary), jailID, "root")
	if err := spec.Furnish(root); err != nil {
		return jail.Command{}, err
	}
	if err := cloneForCapture(root, spec); err != nil {
		return jail.Command{}, err
	}
	if err := os.Symlink(root, rootLink(spec.Dir)); err != nil {
		return jail.Command{}, err
	}
	args := sdk.NewJailerCommandBuilder().
		WithID(jailID).
		WithUID(spec.UID).
		WithGID(spec.UID).
		WithNumaNode(anyNode).
		WithExecFile(h.binary).
		WithChrootBaseDir(base).
		WithFirecrackerArgs("--api-sock", "/"+apiSocket, "--level", "Warning").
		Args()
	return jail.Command{Argv: append([]string{h.jailer}, args...)}, nil
}
