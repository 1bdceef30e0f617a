// Package flock serialises work between processes.
package flock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// Name is the lock's file within its directory.
const Name = ".lock"

// Dir locks a directory until the returned file is closed. It calls waiting once
// if another process holds the lock.
func Dir(ctx context.Context, dir string, waiting func()) (*os.File, error) {
	// Private, because anyone who can open the file can hold the lock.
	file, err := os.OpenFile(filepath.Join(dir, Name), os.O_CREATE|os.O_RDWR|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	// Polled, because a blocked flock cannot be cancelled.
	for first := true; ; first = false {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			if first {
				waiting()
			}
			if beacon.Sleep(ctx, 100*time.Millisecond) {
				continue
			}
			err = ctx.Err()
		}
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), file.Close())
	}
}
