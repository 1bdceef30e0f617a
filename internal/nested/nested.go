// Package nested runs a command inside an emulated machine whose /dev/kvm works,
// so that tests can drive real Firecracker on a host that cannot. It proves
// behaviour, not speed. It needs root.
//
// The machine sees the host's files at the same paths, except under /dev, /proc,
// /run and /sys. It may write anywhere, and all that it writes is thrown away.
// /scratch is an empty btrfs file system. The only network is loopback.
package nested

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/yurt-sandbox/yurt/internal/image"
)

// Options describe the machine and the command's surroundings.
type Options struct {
	CgroupVersion int // 1 or 2; 2 by default
	MemoryMB      int // 2048 by default
	// Env is added to PATH, HOME, TMPDIR and YURT_CACHE_DIR, and overrides them.
	// Nothing else is inherited.
	Env    []string
	Dir    string    // the caller's working directory by default
	Output io.Writer // receives stdout and stderr; may be nil
}

// Run boots a machine, runs argv in it as root, and destroys it as soon as the
// command exits. The exit code is as a shell gives it: 127 for a missing command,
// 128+N after signal N. An error means that there is no exit code.
func Run(ctx context.Context, opts Options, argv ...string) (exitCode int, err error) {
	opts.CgroupVersion = cmp.Or(opts.CgroupVersion, 2)
	opts.MemoryMB = cmp.Or(opts.MemoryMB, 2048)
	opts.Output = cmp.Or(opts.Output, io.Discard)
	if exitCode, err = run(ctx, opts, argv); err != nil {
		return -1, fmt.Errorf("nested host: %w", err)
	}
	return exitCode, nil
}

func run(ctx context.Context, opts Options, argv []string) (int, error) {
	job, err := newJob(opts, argv)
	if err != nil {
		return 0, err
	}
	if os.Geteuid() != 0 {
		return 0, errors.New("sharing the host's files needs root")
	}
	kernel, err := image.LoadKernel(ctx, opts.Output)
	if err != nil {
		return 0, err
	}
	initramfs, err := newInitramfs(kernel, job)
	if err != nil {
		return 0, err
	}
	defer initramfs.Close()
	scratch, err := newScratchDisk(ctx)
	if err != nil {
		return 0, err
	}
	defer scratch.Close()

	m := machine{kernel: kernel.VMLinux, memoryMB: opts.MemoryMB, initramfs: initramfs, scratch: scratch}
	return m.run(ctx, job.endMarker, opts.Output)
}
