package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/internal/flock"
)

// lockCache creates the cache and locks it until the returned file is closed.
func lockCache(ctx context.Context, status *status) (*os.File, error) {
	if err := mkdirReadable(CacheDir()); err != nil {
		return nil, fmt.Errorf("create the cache (YURT_CACHE_DIR moves it): %w", err)
	}
	return flock.Dir(ctx, CacheDir(), func() { status.step("waiting for another build") })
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
