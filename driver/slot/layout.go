package slot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/driver/template"
)

// maxDataDirBytes leaves room for a VM's sockets within the kernel's 108 bytes.
const maxDataDirBytes = 64

// DataDir is where a host keeps its VMs' files. It must be able to reflink.
type DataDir string

// Boot holds the guest kernel and initramfs.
func (d DataDir) Boot() string { return filepath.Join(string(d), "boot") }

// Templates holds the root disks.
func (d DataDir) Templates() template.Store {
	return template.Store(filepath.Join(string(d), "templates"))
}

// Slots holds one folder for each slot.
func (d DataDir) Slots() string { return filepath.Join(string(d), "slots") }

func (d DataDir) bases() string { return filepath.Join(string(d), "bases") }

func (d DataDir) snapshots() string { return filepath.Join(string(d), "snapshots") }

// scratch holds work that a crash makes worthless.
func (d DataDir) scratch() string { return filepath.Join(string(d), "tmp") }

func (d DataDir) lockPath() string { return filepath.Join(string(d), "driver.lock") }

// lock makes this process the directory's only manager. It is a POSIX lock
// because those name their holder.
func (d DataDir) lock() (*os.File, error) {
	file, err := os.OpenFile(d.lockPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		_ = file.Close()
		pid, _ := d.ManagerPID()
		return nil, fmt.Errorf("process %d already manages %s", pid, d)
	}
	return file, nil
}

// ManagerPID is the other process that manages the directory, or 0.
func (d DataDir) ManagerPID() (int, error) {
	file, err := os.Open(d.lockPath())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder); err != nil || holder.Type == unix.F_UNLCK {
		return 0, err
	}
	return int(holder.Pid), nil
}
