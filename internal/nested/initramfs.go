package nested

import (
	_ "embed"
	"errors"
	"fmt"
	"os"

	"github.com/cavaliergopher/cpio"

	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/internal/setup"
)

//go:embed init.sh
var initScript []byte

// The kernel loads any other module on demand. These are needed to reach the
// rest, or have device nodes that no udev is there to create in advance.
var bootModules = []string{
	"virtio_pci", "virtio_rng", "virtio_blk", "virtio_console", "virtiofs", "overlay", "btrfs",
	"kvm_amd", "tun", "loop",
}

// newInitramfs returns an archive with busybox as /init, the boot modules, and
// the two scripts /init.sh and /job.sh.
func newInitramfs(kernel image.Kernel, j job) (*os.File, error) {
	busybox, err := setup.Find("busybox")
	if err != nil {
		return nil, err
	}
	f, err := namelessFile()
	if err != nil {
		return nil, err
	}
	err = kernel.WriteInitramfs(f, busybox, bootModules...)

	// The kernel unpacks archives that follow one another.
	archive := cpio.NewWriter(f)
	add := func(name string, mode cpio.FileMode, content []byte) error {
		if err := archive.WriteHeader(&cpio.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	err = errors.Join(err,
		add("busybox", cpio.TypeSymlink|0o777, []byte("init")),
		add("init.sh", 0o644, initScript),
		add("job.sh", 0o600, j.script(kernel.ModulesDir)),
		archive.Close(),
	)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("pack the init: %w", err), f.Close())
	}
	return f, nil
}
