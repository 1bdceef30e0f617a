package qemu

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

const (
	pageBytes = 4096
	// pagesAtOnce bounds the buffers, whatever the VM's size.
	pagesAtOnce = 1024

	// The bits of a pagemap entry.
	pageBackedByFile, pageSwapped, pagePresent = 1 << 61, 1 << 62, 1 << 63
)

// copyChangedPages writes to target, a clone of the file that a stopped process has
// mapped privately, the pages that the process has written. The kernel knows which:
// they no longer belong to the file. So a capture that fails loses nothing.
func copyChangedPages(ctx context.Context, pid int, mapped, target string) error {
	info, err := os.Stat(mapped)
	if err != nil {
		return err
	}
	address, err := findMapping(pid, info)
	if err != nil {
		return err
	}
	pagemap, mapErr := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	memory, memoryErr := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	out, outErr := os.OpenFile(target, os.O_WRONLY, 0)
	defer pagemap.Close()
	defer memory.Close()
	defer out.Close()
	if err := errors.Join(mapErr, memoryErr, outErr); err != nil {
		return err
	}

	entries, buffer := make([]byte, 8*pagesAtOnce), make([]byte, pageBytes*pagesAtOnce)
	for offset := int64(0); offset < info.Size() && ctx.Err() == nil; offset += int64(len(buffer)) {
		pages := int(min(pagesAtOnce, (info.Size()-offset)/pageBytes))
		if _, err := pagemap.ReadAt(entries[:8*pages], (address+offset)/pageBytes*8); err != nil {
			return err
		}
		changed := func(page int) bool {
			entry := binary.NativeEndian.Uint64(entries[8*page:])
			return entry&(pagePresent|pageSwapped) != 0 && entry&pageBackedByFile == 0
		}
		for first := 0; first < pages; first++ {
			end := first
			for end < pages && changed(end) {
				end++
			}
			if end == first {
				continue
			}
			run, at := buffer[:(end-first)*pageBytes], offset+int64(first)*pageBytes
			if _, err := memory.ReadAt(run, address+at); err != nil {
				return err
			}
			if _, err := out.WriteAt(run, at); err != nil {
				return err
			}
			first = end
		}
	}
	return errors.Join(ctx.Err(), out.Close())
}

// findMapping returns where a process has mapped the start of a file.
func findMapping(pid int, file os.FileInfo) (address int64, err error) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(maps)) {
		var end, offset int64
		var mode, device, path string
		var inode uint64
		_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d %s", &address, &end, &mode, &offset, &device, &inode, &path)
		if err == nil && offset == 0 && inode == file.Sys().(*syscall.Stat_t).Ino && strings.HasSuffix(path, "/"+file.Name()) {
			return address, nil
		}
	}
	return 0, errors.New("QEMU has not mapped its memory file")
}
