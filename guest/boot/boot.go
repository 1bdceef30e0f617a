// Package boot takes a guest from its initramfs to its own root file system.
package boot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/guest/modules"
)

const deviceTimeout = 30 * time.Second

// Run prepares the machine. It is PID 1's first act.
func Run() error {
	steps := []struct {
		name string
		run  func() error
	}{
		// By default it could take half of the memory, and /dev/shm the other half.
		{"mount /dev", func() error { return mount{"devtmpfs", "/dev", unix.MS_NOSUID, "mode=755,size=16m"}.apply() }},
		{"load modules", loadModules},
		{"partition the root disk", partition},
		{"switch to the root disk", switchRoot},
		// First, so that a disk which was full has room for the steps that write.
		{"grow the root disk", optional(growRoot)},
		{"mount the kernel's file systems", mountKernelFilesystems},
		{"offer the other modules", modules.Offer},
		{"clear /run", clearStale},
		{"make the usual folders", optional(makeFolders)},
		{"name the resolver", optional(nameResolver)},
		{"set up the network", configureNetwork},
		{"raise limits", raiseLimits},
		// Or every guest of the snapshot would write the same blocks again.
		{"sync", func() error { unix.Sync(); return nil }},
	}
	for _, step := range steps {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

// optional lets a guest boot from a disk that is full, damaged or locked, which is the only way to mend it.
func optional(step func() error) func() error {
	return func() error {
		if err := step(); err != nil {
			fmt.Fprintln(os.Stderr, "yurt-guest:", err)
		}
		return nil
	}
}

// loadModules relies on the initramfs naming them in dependency order.
func loadModules() error {
	paths, err := filepath.Glob("/modules/*.ko")
	if err != nil {
		return err
	}
	for _, path := range paths {
		image, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := unix.InitModule(image, ""); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	// The initramfs is never unmounted, so its files would hold memory for good.
	return os.RemoveAll("/modules")
}

// Commands inherit these. Naming a soft limit also stops Go from resetting it.
func raiseLimits() error {
	return unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 65536, Max: 1 << 20})
}

// await retries while a driver is still probing its device.
func await(attempt func() error) error {
	deadline := time.Now().Add(deviceTimeout)
	for {
		err := attempt()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
