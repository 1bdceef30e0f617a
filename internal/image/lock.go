package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// lockCache creates the cache and locks it until the returned file is closed.
func lockCache(ctx context.Context, status *status) (*os.File, error) {
	if err := mkdirReadable(CacheDir()); err != nil {
		return nil, fmt.Errorf("create the cache (YURT_CACHE_DIR moves it): %w", err)
	}
	dir, err := os.Open(CacheDir())
	if err != nil {
		return nil, err
	}
	// Polled, because a blocked flock cannot be cancelled.
	for {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return dir, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", dir.Name(), err), dir.Close())
		}
		status.step("waiting for another build")
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), dir.Close())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// mkdirReadable is os.MkdirAll without the umask.
func mkdirReadable(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := mkdirReadable(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
