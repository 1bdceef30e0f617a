package image

import (
	"context"
	_ "embed"
	"io"
)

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

func baseRecipe() recipe { return diskRecipe("base", baseOptions) }

// LoadBase returns the disk of the base template, building it if it is not in
// the cache: a sparse 1 GiB ext4 image of Debian with Python, git and curl, and
// the account "user". progress may be nil.
func LoadBase(ctx context.Context, progress io.Writer) (Disk, error) {
	return baseRecipe().loadDisk(ctx, progress)
}
