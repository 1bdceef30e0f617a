package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// A Disk is a file system image in the cache. Clone it; never write to it.
type Disk struct {
	Path   string
	Digest string // hex SHA-256 of the content
}

// diskRecipe describes the root disk that mmdebstrap makes with these options.
func diskRecipe(name string, options []string) recipe {
	return recipe{
		name:   name,
		inputs: slices.Concat([]string{"layout 1", suite, ext4Config}, options, ext4Options),
		build: func(ctx context.Context, out, work string, status *status) (manifest, error) {
			return buildDisk(ctx, diskPath(out, name), work, options, status)
		},
	}
}

func diskPath(dir, name string) string { return filepath.Join(dir, name+".ext4") }

func (r recipe) loadDisk(ctx context.Context, progress io.Writer) (Disk, error) {
	m, err := r.load(ctx, progress)
	if err != nil {
		return Disk{}, err
	}
	return Disk{Path: diskPath(r.dir(), r.name), Digest: m.Digest}, nil
}

func buildDisk(ctx context.Context, disk, work string, options []string, status *status) (manifest, error) {
	status.step("installing Debian's packages")
	root := filepath.Join(work, "root")
	if err := bootstrap(ctx, root, mirror(), options); err != nil {
		return manifest{}, err
	}
	if mirror() != "" {
		if err := resetSources(ctx, root, work); err != nil {
			return manifest{}, err
		}
	}

	status.step("writing the disk")
	if err := makeExt4(ctx, disk, root, work); err != nil {
		return manifest{}, err
	}
	digest, err := fileDigest(disk)
	return manifest{Digest: digest}, err
}

func fileDigest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
