package e2e_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/host/archive/extents"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// filesWith lists, one a line, the files in these places that hold any of the texts.
// It passes over holes, which are most of a disk.
func filesWith(t testing.TB, places []string, texts ...string) (found string) {
	t.Helper()
	search := func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		for part := range extents.Data(file, info.Size()) {
			if rangeHas(file, part.Start, part.End, texts) {
				found += path + "\n"
				break
			}
		}
		return nil
	}
	for _, place := range places {
		Must(os.Stat(place))(t)
		Check(t, filepath.WalkDir(place, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				err = search(path)
			}
			// The stack is running, and removes files as it goes.
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}))
	}
	return found
}

// memoryHas searches all that a hypervisor can write, which takes in its guest's memory.
func memoryHas(t testing.TB, pid int, texts ...string) bool {
	t.Helper()
	memory := Must(os.Open(fmt.Sprintf("/proc/%d/mem", pid)))(t)
	defer memory.Close()
	for line := range strings.Lines(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)))(t))) {
		var start, end int64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err == nil && strings.HasPrefix(mode, "rw") && rangeHas(memory, start, end, texts) {
			return true
		}
	}
	return false
}

// rangeHas finds a text that starts in the range, even if it ends after it.
func rangeHas(source io.ReaderAt, start, end int64, texts []string) bool {
	const step, overlap = 4 << 20, 4096
	buffer := make([]byte, min(step, end-start)+overlap)
	for ; start < end; start += step {
		n, _ := source.ReadAt(buffer, start)
		if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(buffer[:n], []byte(text)) }) {
			return true
		}
	}
	return false
}
