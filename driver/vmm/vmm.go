// Package vmm is what the driver asks of a hypervisor.
package vmm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/jail"
	"github.com/yurt-sandbox/yurt/driver/netns"
)

// Every VM's devices are held to these rates, so that none can take a host's all.
const (
	DiskBytesPerSecond    = 400 << 20
	DiskOpsPerSecond      = 20_000
	NetworkBytesPerSecond = 400 << 20
)

// MaxStateBytes is far above any StateFile, and bounds what a hypervisor can make root write.
const MaxStateBytes = 64 << 20

// KernelArgs are common to the hypervisors. A panic ends the VM at once.
const KernelArgs = "console=ttyS0 quiet loglevel=1 panic=-1 random.trust_cpu=on i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd"

// The files of a snapshot's directory, and their names within a jail.
const (
	MemoryFile    = "memory"
	StateFile     = "state"
	DiskFile      = "disk"
	KernelFile    = "vmlinux"
	InitramfsFile = "initramfs"
)

// ModulesFile is the image of the kernel's modules, which a disk is given when it boots.
const ModulesFile = "modules"

// VolumeFile names one of the spare drives, which every VM has since none can be
// added after a restore. The file is beside the VM's disk, and empty until it is used.
func VolumeFile(drive int) string { return fmt.Sprint("volume", drive) }

// Drives lists the files of a VM's drives, in the order that the guest finds them.
func Drives() []string {
	names := []string{DiskFile}
	for drive := range api.MaxVolumes {
		names = append(names, VolumeFile(drive))
	}
	return names
}

// Spec describes one VM. All its paths are on one file system.
type Spec struct {
	// Dir is the VM's own, and no other user can enter it.
	Dir      string
	UID      int
	VCPUs    int
	MemoryMB int
	// Disk is writable by UID.
	Disk string
	// DiskMB is the least room that a boot gives the disk's file system.
	DiskMB int
	// BootDir holds KernelFile, InitramfsFile and ModulesFile.
	BootDir string
	// Snapshot is a directory to restore from. Empty boots the kernel.
	Snapshot string
	// Captured says that Snapshot is from Capture, and not from Save.
	Captured bool
}

// Hypervisor makes VMs.
type Hypervisor interface {
	Name() string
	// Class differs between hypervisors that cannot restore each other's snapshots.
	Class() string
	// HeadroomMB is memory that it may use beyond what its task reserves.
	HeadroomMB() int
	// SnapshotMode is the mode that a snapshot's file needs, for any VM's user to restore from it.
	SnapshotMode(name string) os.FileMode
	// Prepare lays out spec.Dir and returns the process to start. The caller
	// closes the command's files.
	Prepare(spec Spec, network *netns.Namespace) (jail.Command, error)
	// Attach controls the process that was started for dir, by whomever. It works on
	// the zero value, so that a VM can be recovered whatever became of its program.
	Attach(dir string) VM
}

// VM controls one hypervisor process. Pause and Resume may be repeated.
type VM interface {
	// Start boots or restores the guest, and leaves it running.
	Start(ctx context.Context, spec Spec) error
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// Save puts MemoryFile and StateFile of a booted, paused VM in dir. The VM
	// must not run again.
	Save(ctx context.Context, dir string) error
	// Capture puts MemoryFile and StateFile of a restored, paused VM in dir, at a cost
	// that follows what it has changed. The VM can run again, also after a failure.
	Capture(ctx context.Context, pid int, dir string) error
	// Resize shows the guest that a spare drive's file now has this size.
	Resize(ctx context.Context, drive int, bytes int64) error
	// Close drops the connection and leaves the process alone.
	Close()
}

// Furnish links the files that the VM needs into its jail's root. Links, unlike
// clones, share page cache, so all VMs of a snapshot map the same pages.
func (s Spec) Furnish(root string) error {
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	files := map[string]string{
		DiskFile:      s.Disk,
		KernelFile:    filepath.Join(s.BootDir, KernelFile),
		InitramfsFile: filepath.Join(s.BootDir, InitramfsFile),
	}
	for drive := range api.MaxVolumes {
		files[VolumeFile(drive)] = filepath.Join(filepath.Dir(s.Disk), VolumeFile(drive))
	}
	if s.Snapshot != "" {
		files[MemoryFile] = filepath.Join(s.Snapshot, MemoryFile)
		files[StateFile] = filepath.Join(s.Snapshot, StateFile)
	}
	for name, source := range files {
		if err := os.Link(source, filepath.Join(root, name)); err != nil {
			return err
		}
	}
	return nil
}

// Keep moves a file that a VM wrote out of its jail and out of its user's hands.
func Keep(source, target string, mode os.FileMode) error {
	if err := os.Rename(source, target); err != nil {
		return err
	}
	// The jail's user may have put a link in its place.
	if info, err := os.Lstat(target); err != nil || !info.Mode().IsRegular() {
		return errors.Join(fmt.Errorf("the hypervisor left no regular file at %s", source), err)
	}
	if err := os.Chown(target, 0, 0); err != nil {
		return err
	}
	return os.Chmod(target, mode)
}
