package image

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/yurt-sandbox/yurt/internal/setup"
)

const suite = "bookworm"

// mirror replaces mmdebstrap's default sources, security updates included. It
// is a URL, or lines in the format of sources.list. It is no part of a cache
// key, because every mirror serves the same signed packages.
func mirror() string { return os.Getenv("YURT_DEBIAN_MIRROR") }

// bootstrap makes a Debian tree at root, without the host's apt configuration.
// An empty mirror means the default.
func bootstrap(ctx context.Context, root, mirror string, options []string) error {
	mmdebstrap, err := setup.Find("mmdebstrap")
	if err != nil {
		return err
	}
	keyring, err := setup.Find("debian-archive-keyring")
	if err != nil {
		return err
	}
	args := slices.Concat([]string{
		"--mode=root", "--format=directory", "--architectures=amd64",
		"--keyring=" + keyring, "--skip=check/signed-by",
	}, options, []string{"--", suite, root})
	if mirror != "" {
		args = append(args, mirror)
	}
	return runTool(ctx, nil, mmdebstrap, args...)
}

// resetSources gives the tree at root the default apt sources. The build host's
// mirror may be out of a guest's reach, and its URL may hold a password.
func resetSources(ctx context.Context, root, work string) error {
	empty := filepath.Join(work, "default-sources")
	if err := bootstrap(ctx, empty, "", []string{"--variant=extract", "--skip=update,cleanup"}); err != nil {
		return err
	}
	const list = "etc/apt/sources.list"
	return os.Rename(filepath.Join(empty, list), filepath.Join(root, list))
}
