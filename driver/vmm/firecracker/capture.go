package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"

	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

const (
	// latestMemory starts as a clone of the file that the VM was restored from.
	// Firecracker writes into it the pages that have changed since it last did.
	latestMemory = "latest-memory"
	latestState  = "latest-state"
	// doubtFile, outside the jail, marks a capture that did not finish. Firecracker may
	// have forgotten pages that it never wrote, so the next capture writes them all.
	doubtFile = "capturing"
)

// cloneForCapture comes before the process starts, while nobody else can touch the jail.
func cloneForCapture(root string, spec vmm.Spec) error {
	if spec.Snapshot == "" {
		return nil
	}
	latest := filepath.Join(root, latestMemory)
	if err := disk.Clone(filepath.Join(root, vmm.MemoryFile), latest); err != nil {
		return err
	}
	return os.Chown(latest, spec.UID, spec.UID)
}

func (v *vm) Capture(ctx context.Context, _ int, dir string) error {
	doubt, kind := filepath.Join(filepath.Dir(v.root), doubtFile), models.SnapshotCreateParamsSnapshotTypeDiff
	if err := os.Mkdir(doubt, 0o700); errors.Is(err, fs.ErrExist) {
		kind = models.SnapshotCreateParamsSnapshotTypeFull
	} else if err != nil {
		return err
	}
	_, err := v.api.CreateSnapshot(operations.NewCreateSnapshotParamsWithContext(ctx).
		WithBody(&models.SnapshotCreateParams{MemFilePath: new("/" + latestMemory), SnapshotPath: new("/" + latestState), SnapshotType: kind}))
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(doubt),
		v.takeOut(latestMemory, filepath.Join(dir, vmm.MemoryFile), disk.CloneFile),
		v.takeOut(latestState, filepath.Join(dir, vmm.StateFile), func(to, from *os.File) error {
			_, err := io.Copy(to, io.LimitReader(from, vmm.MaxStateBytes))
			return err
		}))
}

// takeOut copies a file from the jail, whose user may have put anything in its place.
func (v *vm) takeOut(name, target string, fill func(to, from *os.File) error) error {
	from, err := os.OpenFile(filepath.Join(v.root, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	if info, err := from.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(fmt.Errorf("Firecracker left no regular file at %s", name), err)
	}
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(to, from), to.Chmod(0o444), to.Close())
}
