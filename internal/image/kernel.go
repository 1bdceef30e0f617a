package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Kernel is Debian's cloud kernel, unpacked in the cache.
type Kernel struct {
	Release string // as uname -r prints it
	VMLinux string // path of the uncompressed ELF
	Digest  string // hex SHA-256 of VMLinux
	// ModulesDir is what belongs at /lib/modules/<Release>, with the indexes
	// that modprobe needs.
	ModulesDir string
	// ModulesImage is the path of the same as squashfs.
	ModulesImage string
}

const modulesImage = "modules.squashfs"

// The packages are only unpacked. kmod is among the kernel's dependencies.
var kernelOptions = []string{
	"--variant=extract",
	"--include=linux-image-cloud-amd64,squashfs-tools",
	`--extract-hook=chroot "$1" depmod "$(ls "$1/lib/modules")"`,
	// Small blocks keep down what a guest holds in memory to read it.
	`--extract-hook=chroot "$1" mksquashfs "/lib/modules/$(ls "$1/lib/modules")" /` + modulesImage +
		" -quiet -all-root -no-xattrs -b 32K -comp zstd -Xcompression-level 9",
}

func kernelRecipe() recipe {
	return recipe{name: "kernel", inputs: append([]string{"layout 1", suite}, kernelOptions...), build: buildKernel}
}

// LoadKernel returns the guest kernel, fetching it if it is not in the cache.
// progress may be nil.
func LoadKernel(ctx context.Context, progress io.Writer) (Kernel, error) {
	r := kernelRecipe()
	m, err := r.load(ctx, progress)
	if err != nil {
		return Kernel{}, err
	}
	return Kernel{
		Release:      m.Release,
		VMLinux:      filepath.Join(r.dir(), "vmlinux"),
		Digest:       m.Digest,
		ModulesDir:   filepath.Join(r.dir(), "modules"),
		ModulesImage: filepath.Join(r.dir(), modulesImage),
	}, nil
}

func buildKernel(ctx context.Context, out, work string, status *status) (manifest, error) {
	status.step("fetching Debian's kernel")
	root := filepath.Join(work, "root")
	if err := bootstrap(ctx, root, mirror(), kernelOptions); err != nil {
		return manifest{}, err
	}

	status.step("unpacking")
	boot := os.DirFS(filepath.Join(root, "boot"))
	names, err := fs.Glob(boot, "vmlinuz-*")
	if err != nil || len(names) != 1 {
		return manifest{}, fmt.Errorf("want one kernel in Debian's packages, found %q", names)
	}
	release := strings.TrimPrefix(names[0], "vmlinuz-")
	vmlinuz, err := fs.ReadFile(boot, names[0])
	if err != nil {
		return manifest{}, err
	}
	vmlinux, err := extractELF(vmlinuz)
	if err != nil {
		return manifest{}, fmt.Errorf("unpack %s: %w", names[0], err)
	}
	if err := os.WriteFile(filepath.Join(out, "vmlinux"), vmlinux, 0o600); err != nil {
		return manifest{}, err
	}
	if err := os.Rename(filepath.Join(root, "lib/modules", release), filepath.Join(out, "modules")); err != nil {
		return manifest{}, err
	}
	if err := os.Rename(filepath.Join(root, modulesImage), filepath.Join(out, modulesImage)); err != nil {
		return manifest{}, err
	}
	return manifest{Release: release, Digest: fmt.Sprintf("%x", sha256.Sum256(vmlinux))}, nil
}
