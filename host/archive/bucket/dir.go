package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// abandonedAfter is the age at which an unfinished file is taken for a dead writer's.
const abandonedAfter = time.Hour

// Dir is a Bucket in a local directory.
type Dir struct {
	root           string
	durableFolders sync.Map
}

// OpenDir uses a directory that exists. Creating it would hide a missing mount.
func OpenDir(root string) (*Dir, error) {
	d := &Dir{root: root}
	if err := d.checkRoot(); err != nil {
		return nil, err
	}
	return d, nil
}

// Put implements Bucket.
func (d *Dir) Put(ctx context.Context, name string, data []byte) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	if err := d.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	err := atomicfile.Write(d.path(name), data, atomicfile.Options{Mode: 0o600})
	if errors.Is(err, fs.ErrNotExist) {
		d.durableFolders.Clear() // someone tidied up: the next attempt makes the folder again
	}
	return err
}

// makeFolder syncs even a folder that exists, since its maker may not have yet.
func (d *Dir) makeFolder(folder string) error {
	if _, known := d.durableFolders.Load(folder); known || folder == "." {
		return nil
	}
	if err := d.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	if err := os.Mkdir(d.path(folder), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		d.durableFolders.Clear()
		return err
	}
	if err := atomicfile.Sync(d.path(path.Dir(folder))); err != nil {
		return err
	}
	d.durableFolders.Store(folder, true)
	return nil
}

// Get implements Bucket.
func (d *Dir) Get(ctx context.Context, name string, limit int) ([]byte, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	file, err := os.Open(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.checkRoot(); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("get %s: %w", name, ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(info.Size(), int64(limit)))
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("get %s: %w", name, err)
	}
	return data, nil
}

// List implements Bucket. It also removes what killed writers left, which no
// other call can name.
func (d *Dir) List(ctx context.Context, folder string, visit func(string) error) error {
	if err := admit(ctx, folder); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return d.checkRoot()
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := folder + "/" + entry.Name()
		switch {
		case strings.HasPrefix(entry.Name(), "."):
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
				_ = os.Remove(d.path(name))
			}
		case entry.IsDir():
			err = d.List(ctx, name, visit)
		default:
			err = visit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Delete implements Bucket.
func (d *Dir) Delete(ctx context.Context, name string) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := atomicfile.Sync(d.path(path.Dir(name))); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.checkRoot()
}

// checkRoot tells an absent store from an absent object.
func (d *Dir) checkRoot() error {
	if _, err := os.Stat(d.root + "/"); err != nil || d.root == "" {
		return errors.Join(fmt.Errorf("the store's directory %q is unusable", d.root), err)
	}
	return nil
}

func (d *Dir) path(name string) string { return filepath.Join(d.root, name) }
