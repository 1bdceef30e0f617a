package image

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// LoadScratch returns an empty disk, which images are unpacked into.
func LoadScratch(ctx context.Context, progress io.Writer) (Disk, error) {
	return scratchRecipe().loadDisk(ctx, progress)
}

func scratchRecipe() recipe {
	const name = "scratch"
	return recipe{
		name:   name,
		inputs: slices.Concat([]string{"layout 1", ext4Config}, ext4Options),
		build: func(ctx context.Context, out, work string, _ *status) (manifest, error) {
			root := filepath.Join(work, "root")
			if err := os.Mkdir(root, 0o755); err != nil {
				return manifest{}, err
			}
			if err := makeExt4(ctx, diskPath(out, name), root, work); err != nil {
				return manifest{}, err
			}
			digest, err := fileDigest(diskPath(out, name))
			return manifest{Digest: digest}, err
		},
	}
}
