package image

import (
	"context"
	"crypto/sha256"
	_ "embed"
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

const baseFile = "base.ext4"

//go:embed base.sh
var baseScript string

var baseOptions = []string{
	"--variant=minbase",
	"--include=bash,python3,python-is-python3,python3-pip,python3-venv,git,curl,ca-certificates,sudo,procps,iproute2,attr,less",
	// Excluded, not deleted, so that an upgrade of Python does not bring it back.
	"--dpkgopt=path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED",
	"--dpkgopt=path-exclude=/usr/share/doc/*",
	"--dpkgopt=path-include=/usr/share/doc/*/copyright",
	"--dpkgopt=path-exclude=/usr/share/info/*",
	"--dpkgopt=path-exclude=/usr/share/locale/*",
	"--dpkgopt=path-exclude=/usr/share/man/*",
	// Some packages, such as Java's, fail to install without the directories.
	"--dpkgopt=path-include=/usr/share/man/man[0-9]",
	"--customize-hook=chroot \"$1\" sh <<'END_OF_SCRIPT'\n" + baseScript + "END_OF_SCRIPT",
}

func baseRecipe() recipe {
	return recipe{
		name:   "base",
		inputs: slices.Concat([]string{"layout 1", suite, ext4Config}, baseOptions, ext4Options),
		build:  buildBase,
	}
}

// LoadBase returns the disk of the base template, building it if it is not in
// the cache: a sparse 1 GiB ext4 image of Debian with Python, git and curl, and
// the account "user". progress may be nil.
func LoadBase(ctx context.Context, progress io.Writer) (Disk, error) {
	r := baseRecipe()
	m, err := r.load(ctx, progress)
	if err != nil {
		return Disk{}, err
	}
	return Disk{Path: filepath.Join(r.dir(), baseFile), Digest: m.Digest}, nil
}

func buildBase(ctx context.Context, out, work string, status *status) (manifest, error) {
	status.step("installing Debian's packages")
	root := filepath.Join(work, "root")
	if err := bootstrap(ctx, root, mirror(), baseOptions); err != nil {
		return manifest{}, err
	}
	if mirror() != "" {
		if err := resetSources(ctx, root, work); err != nil {
			return manifest{}, err
		}
	}

	status.step("writing the disk")
	disk := filepath.Join(out, baseFile)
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
