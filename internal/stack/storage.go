package stack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/host"
	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

// Snapshots is the store's directory, unless another place has been asked for.
func (s *Stack) Snapshots() string { return s.shared("data", "snapshots") }

// loadStorage applies this run's changes to the remembered settings, which hold S3's
// keys. A new store is tried first, so that a mistake shows now and not in a suspend.
func (l *launch) loadStorage(ctx context.Context, change func(*host.Storage)) error {
	path := l.path("secrets", "storage.json")
	if err := atomicfile.ReadJSON(path, &l.storage); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before := l.storage
	if change != nil {
		change(&l.storage)
	}
	remembered := l.storage
	if l.storage.Location == "" {
		l.storage.Location = l.Snapshots()
	}
	if !l.storage.Shared() {
		if err := l.ownStore(l.storage.Location); err != nil {
			return err
		}
	}
	if remembered == before {
		return nil
	}
	objects, err := l.storage.Open()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := bucket.Probe(ctx, objects); err != nil {
		return fmt.Errorf("the store %v cannot be read: %w", l.storage, err)
	}
	if remembered.Location != before.Location {
		l.report("Snapshots now go to %v; any that are in the last store must be copied there", l.storage)
	}
	return atomicfile.WriteJSON(path, remembered, atomicfile.Options{Mode: 0o600})
}

// ownStore gives the host service a directory, unless that holds someone else's files.
func (l *launch) ownStore(dir string) error {
	if dir == l.Snapshots() {
		_, err := l.privateDir(l.uid(Host), "data", "snapshots")
		return err
	}
	if _, err := l.storage.Open(); err != nil {
		return err
	}
	var stat unix.Stat_t
	entries, err := os.ReadDir(dir)
	if err = errors.Join(err, unix.Stat(dir, &stat)); err != nil || int(stat.Uid) == l.uid(Host) {
		return err
	}
	if len(entries) > 0 || !setup.Reachable(filepath.Dir(dir)) {
		return fmt.Errorf("the store %s must be empty or belong to user %d, who must be able to enter its parents", dir, l.uid(Host))
	}
	return os.Chown(dir, l.uid(Host), -1)
}

// hostService describes the host service's own arguments and variables.
func (l *launch) hostService() supervisor.Service {
	return supervisor.Service{
		Argv: []string{
			"--socket-dir", l.shared("run"), "--name", hostName, "--gateway", l.address(portGateway),
			"--storage", l.storage.Location, "--s3-endpoint", l.storage.Endpoint, "--s3-region", l.storage.Region,
		},
		Env: []string{"AWS_ACCESS_KEY_ID=" + l.storage.AccessKey, "AWS_SECRET_ACCESS_KEY=" + l.storage.SecretKey},
	}
}
