package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// Format makes a new file at path with an empty ext4 file system.
func Format(ctx context.Context, mke2fs, path string, sizeMB int) error {
	if mke2fs == "" {
		return errors.New("volumes need mke2fs, from e2fsprogs, which is not installed")
	}
	// The file is sparse, so what is left uninitialised reads as zeros.
	output, err := exec.CommandContext(ctx, mke2fs, "-q", "-t", "ext4", "-T", "default", "-b", "4096", "-m", "0",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,root_owner=0:0", path, fmt.Sprintf("%dM", sizeMB)).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format a volume: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
