// Package image builds what guests boot, a kernel and the base disk, from
// Debian's packages, and caches them. Building needs root; reading the cache
// does not.
package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const manifestName = "manifest.json"

// CacheDir is where built images are kept: $YURT_CACHE_DIR, or /var/cache/yurt.
// An entry never changes. Delete it to rebuild with Debian's latest updates.
func CacheDir() string {
	dir := cmp.Or(os.Getenv("YURT_CACHE_DIR"), "/var/cache/yurt")
	if abs, err := filepath.Abs(dir); err == nil {
		return abs
	}
	return dir
}

// Cached reports whether the kernel, the base disk and the interpreter's can be loaded without root.
func Cached() bool {
	_, kernelErr := readManifest(kernelRecipe().dir())
	_, baseErr := readManifest(baseRecipe().dir())
	_, interpreterErr := readManifest(interpreterRecipe().dir())
	return kernelErr == nil && baseErr == nil && interpreterErr == nil
}

// LoadAll builds whatever a host needs and the cache lacks, and returns those entries' directories.
func LoadAll(ctx context.Context, progress io.Writer) (dirs []string, err error) {
	for _, r := range []recipe{kernelRecipe(), baseRecipe(), scratchRecipe(), interpreterRecipe()} {
		if _, err := r.load(ctx, progress); err != nil {
			return nil, err
		}
		dirs = append(dirs, r.dir())
	}
	return dirs, nil
}

// A recipe describes one entry of the cache.
type recipe struct {
	name string
	// inputs holds everything that decides the result, and so keys the entry.
	inputs []string
	// needs is an entry that build reads, or nil.
	needs *recipe
	// build fills out. Whatever it leaves in work is thrown away.
	build func(ctx context.Context, out, work string, status *status) (manifest, error)
}

// A manifest records what would be slow to work out again on a cache hit.
type manifest struct {
	Digest  string `json:"digest"`
	Release string `json:"release,omitempty"`
}

func (r recipe) dir() string {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", r.inputs))
	return filepath.Join(CacheDir(), fmt.Sprintf("%s-%x", r.name, key[:8]))
}

// load returns the manifest of the entry at r.dir, building it if it is absent.
func (r recipe) load(ctx context.Context, progress io.Writer) (manifest, error) {
	m, err := readManifest(r.dir())
	if errors.Is(err, fs.ErrNotExist) {
		m, err = r.buildOnce(ctx, progress)
	}
	if err != nil {
		return manifest{}, fmt.Errorf("load the %s image: %w", r.name, err)
	}
	return m, nil
}

func (r recipe) buildOnce(ctx context.Context, progress io.Writer) (manifest, error) {
	if r.needs != nil {
		if _, err := r.needs.load(ctx, progress); err != nil {
			return manifest{}, err
		}
	}
	status := startStatus(progress, r.name, statusInterval)
	defer status.stop()

	lock, err := lockCache(ctx, status)
	if err != nil {
		return manifest{}, err
	}
	defer lock.Close()
	if m, err := readManifest(r.dir()); !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}

	// The name is fixed, so that each build sweeps up after one that was killed.
	staging := filepath.Join(CacheDir(), ".staging")
	if err := os.RemoveAll(staging); err != nil {
		return manifest{}, err
	}
	m, err := r.stageAndPublish(ctx, staging, status)
	if err != nil {
		// Before the clean-up frees the space.
		err = nameFullDisk(err, CacheDir())
	}
	status.step("cleaning up")
	return m, errors.Join(err, os.RemoveAll(staging))
}

func (r recipe) stageAndPublish(ctx context.Context, staging string, status *status) (manifest, error) {
	out, work := filepath.Join(staging, "out"), filepath.Join(staging, "work")
	// Private, because a guest's uids mean other people on the host.
	if err := errors.Join(os.MkdirAll(out, 0o700), os.MkdirAll(work, 0o700)); err != nil {
		return manifest{}, err
	}
	m, err := r.build(ctx, out, work, status)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return manifest{}, err
	}
	encoded, err := json.Marshal(m)
	if err != nil {
		return manifest{}, err
	}
	if err := os.WriteFile(filepath.Join(out, manifestName), encoded, 0o600); err != nil {
		return manifest{}, err
	}
	if err := seal(out); err != nil {
		return manifest{}, err
	}
	if err := os.Rename(out, r.dir()); err != nil {
		return manifest{}, err
	}
	return m, nil
}

// seal makes a tree world-readable whatever the umask, and durable: a cache hit
// trusts the stored digest, so a crash must not leave half a file behind it.
func seal(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		mode := fs.FileMode(0o644)
		if entry.IsDir() {
			mode = 0o755
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(f.Chmod(mode), f.Sync(), f.Close())
	})
}

func readManifest(dir string) (manifest, error) {
	var m manifest
	encoded, err := os.ReadFile(filepath.Join(dir, manifestName))
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(encoded, &m); err != nil {
		return m, fmt.Errorf("%s is damaged, so delete it: %w", dir, err)
	}
	return m, nil
}
