package disk

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// FitForBoot gives a root disk at least sizeMB for its file system, and a clone of the
// image at modulesPath as its tail, in place of any that it had. It reads neither file.
func FitForBoot(path string, sizeMB int, modulesPath string) error {
	modules, err := os.Open(modulesPath)
	if err != nil {
		return err
	}
	defer modules.Close()
	target, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(replaceTail(target, sizeMB, modules), target.Close()); err != nil {
		return fmt.Errorf("give the disk the kernel's modules: %w", err)
	}
	return nil
}

func replaceTail(target *os.File, sizeMB int, modules *os.File) error {
	image, err := modules.Stat()
	if err != nil {
		return err
	}
	if image.Size() > agent.ModulesBytes {
		return fmt.Errorf("%s has %d bytes, and there is room for %d", modules.Name(), image.Size(), agent.ModulesBytes)
	}
	before, err := target.Stat()
	if err != nil {
		return err
	}
	kept := agent.RootBytes(before.Size())
	if err := target.Truncate(kept); err != nil {
		return err
	}
	// At a whole MiB, the image is cut into the same stored chunks on a disk of any size.
	start := max(int64(sizeMB), (kept+1<<20-1)>>20) << 20
	if err := unix.IoctlFileCloneRange(int(target.Fd()), &unix.FileCloneRange{Src_fd: int64(modules.Fd()), Dest_offset: uint64(start)}); err != nil {
		return err
	}
	return target.Truncate(start + agent.TailBytes)
}
