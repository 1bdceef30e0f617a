package setup

import (
	"context"
	"fmt"
	"path/filepath"
)

// aptUnpack takes self-contained programs out of a package without installing it.
// Installing busybox-static would evict the busybox that the host's initramfs uses,
// and installing nginx or prometheus would start a server.
type aptUnpack string

func (a aptUnpack) String() string { return apt{string(a)}.String() }

func (aptUnpack) unavailable(m *machine) error { return m.lacks("apt-get") }

func (a aptUnpack) install(ctx context.Context, in *installer, t tool) error {
	if err := in.aptGet(ctx, "download", string(a)); err != nil {
		return err
	}
	tree := filepath.Join(in.scratchDir(), string(a))
	debs, err := filepath.Glob(tree + "_*.deb")
	if err != nil || len(debs) != 1 {
		return fmt.Errorf("apt-get left %d packages, not one", len(debs))
	}
	if err := in.run(ctx, nil, "dpkg-deb", "--extract", debs[0], tree); err != nil {
		return err
	}
	for _, program := range t.programs {
		var path string
		// The last is from before /usr was merged.
		for _, dir := range []string{"usr/bin", "usr/sbin", "bin"} {
			if path = filepath.Join(tree, dir, program); isExecutable(path) {
				break
			}
		}
		if err := in.publish(path, program); err != nil {
			return err
		}
	}
	return nil
}
