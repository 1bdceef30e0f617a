package bucket

import (
	"context"
	"errors"
	"os"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// syncGroup is how many syncs are asked for at once, so that they share the disk's
// flushes. Unlike syncfs, they do not wait for what running guests have written.
const syncGroup = 64

// A Batch puts objects that nobody will read before it is committed. Until then, and
// after any error, each may be absent or partial.
type Batch interface {
	// Put creates an object under a name that was never used. Calls may overlap.
	Put(ctx context.Context, name string, data []byte) error
	// Commit makes the objects durable, once every Put has succeeded.
	Commit() error
	// Close frees what the batch holds, and deletes nothing.
	Close()
}

// NewBatch returns the cheapest way to put many objects in b.
func NewBatch(b Bucket) Batch {
	if dir, ok := b.(*Dir); ok {
		return &dirBatch{dir: dir, folders: map[string]bool{}}
	}
	return eachDurable{b}
}

type eachDurable struct{ Bucket }

func (eachDurable) Commit() error { return nil }
func (eachDurable) Close()        {}

type dirBatch struct {
	dir *Dir

	mu sync.Mutex
	// Files stay open until synced: one opened again may not report a failed write-back.
	unsynced []*os.File
	folders  map[string]bool
}

func (b *dirBatch) Put(ctx context.Context, name string, data []byte) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	file, err := b.create(name)
	if err != nil {
		return err
	}
	if _, err := file.Write(data); err != nil {
		return errors.Join(err, file.Close())
	}
	// This only starts the write-back. The sync reports how it went.
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)

	var full []*os.File
	b.mu.Lock()
	for folder := name; folder != "."; {
		folder = path.Dir(folder)
		b.folders[folder] = true
	}
	if b.unsynced = append(b.unsynced, file); len(b.unsynced) == syncGroup {
		full, b.unsynced = b.unsynced, nil
	}
	b.mu.Unlock()
	return syncAndClose(full)
}

func (b *dirBatch) create(name string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(b.dir.path(name), flags, 0o600)
	if !errors.Is(err, os.ErrNotExist) {
		return file, err
	}
	if err := b.makeFolder(path.Dir(name)); err != nil {
		return nil, err
	}
	return os.OpenFile(b.dir.path(name), flags, 0o600)
}

// makeFolder is MkdirAll, except that it never makes the root.
func (b *dirBatch) makeFolder(folder string) error {
	if folder == "." {
		return nil
	}
	if err := b.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	if err := os.Mkdir(b.dir.path(folder), 0o700); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

func (b *dirBatch) Commit() error {
	files := b.unsynced
	b.unsynced = nil
	if err := syncAndClose(files); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(syncGroup)
	for folder := range b.folders {
		group.Go(func() error { return atomicfile.Sync(b.dir.path(folder)) })
	}
	return group.Wait()
}

func (b *dirBatch) Close() {
	for _, file := range b.unsynced {
		_ = file.Close()
	}
	b.unsynced = nil
}

func syncAndClose(files []*os.File) error {
	var group errgroup.Group
	for _, file := range files {
		group.Go(func() error { return errors.Join(file.Sync(), file.Close()) })
	}
	return group.Wait()
}
