// Package hostfiles installs what a host's driver needs to boot a guest.
package hostfiles

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/template"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/interpreter"
)

const pageBytes = 4096

// The guest loads any other on demand.
var bootModules = []string{"virtio_mmio", "virtio_blk", "virtio_net", "virtio-rng", "tcp_diag", "squashfs"}

// Install puts in place the kernel and its modules, an initramfs with the agent at guestPath,
// and the base and scratch templates. What is current is left untouched, which keeps base snapshots valid.
func Install(ctx context.Context, bootDir string, templates template.Store, guestPath string, progress io.Writer) error {
	kernel, err := image.LoadKernel(ctx, progress)
	if err != nil {
		return err
	}
	base, err := image.LoadBase(ctx, progress)
	if err != nil {
		return err
	}
	var initramfs bytes.Buffer
	if err := kernel.WriteInitramfs(&initramfs, guestPath, bootModules...); err != nil {
		return err
	}
	// QEMU loads it as high as it fits, over the ACPI tables in the last page of
	// memory, unless it is a whole number of pages. The guest then finds no devices.
	initramfs.Write(make([]byte, pageBytes-initramfs.Len()%pageBytes))
	vmlinux, err := os.ReadFile(kernel.VMLinux)
	if err != nil {
		return err
	}
	modules, err := os.ReadFile(kernel.ModulesImage)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(bootDir, 0o700); err != nil {
		return err
	}
	for name, content := range map[string][]byte{vmm.KernelFile: vmlinux, vmm.InitramfsFile: initramfs.Bytes(), vmm.ModulesFile: modules} {
		if err := atomicfile.Update(filepath.Join(bootDir, name), content, atomicfile.Options{Mode: 0o444}); err != nil {
			return err
		}
	}
	scratch, err := image.LoadScratch(ctx, nil)
	if err != nil {
		return err
	}
	return errors.Join(put(templates, api.DefaultTemplate, base, ""), put(templates, "scratch", scratch, ""))
}

// InstallInterpreter adds the code interpreter's template.
func InstallInterpreter(ctx context.Context, templates template.Store, progress io.Writer) error {
	disk, err := image.LoadInterpreter(ctx, progress)
	if err != nil {
		return err
	}
	return put(templates, interpreter.Template, disk, interpreter.WarmURL)
}

// InstallFixture adds one of the tests' templates. It builds nothing, since a test may have no network.
func InstallFixture(ctx context.Context, templates template.Store, fixture image.Fixture) error {
	if !fixture.Cached() {
		return fmt.Errorf("the %s image is not built; run `yurt setup --for test`, or `--for soak`", fixture)
	}
	disk, err := fixture.Load(ctx, nil)
	if err != nil {
		return err
	}
	return put(templates, fixture.Template(), disk, "")
}

func put(templates template.Store, name string, disk image.Disk, warmURL string) error {
	return templates.Put(template.Template{Name: name, Digest: disk.Digest, WarmURL: warmURL}, func(target *os.File) error { return copySparse(target, disk.Path) })
}

func copySparse(target *os.File, path string) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	block, zeros := make([]byte, 1<<20), make([]byte, 1<<20)
	for offset := int64(0); ; offset += int64(len(block)) {
		n, readErr := source.ReadAt(block, offset)
		if readErr != nil && readErr != io.EOF {
			return readErr
		}
		if !bytes.Equal(block[:n], zeros[:n]) {
			if _, err := target.WriteAt(block[:n], offset); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return target.Truncate(offset + int64(n))
		}
	}
}
