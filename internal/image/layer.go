package image

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed layer.sh
var layerScript string

// A layer is another disk after a script has run in it, which takes a fraction of a bootstrap's time.
type layer struct {
	name, doing string
	under       recipe
	script      string
	// files are in the script's /tmp, and key the entry. What furnish puts there does not.
	files   fs.FS
	furnish func(tmp string) error
}

func (l layer) recipe() recipe {
	inputs := []string{"layer 1", filepath.Base(l.under.dir()), layerScript, l.script}
	if l.files != nil {
		// They are embedded, so reading cannot fail.
		_ = fs.WalkDir(l.files, ".", func(path string, _ fs.DirEntry, _ error) error {
			content, _ := fs.ReadFile(l.files, path)
			inputs = append(inputs, path, string(content))
			return nil
		})
	}
	return recipe{name: l.name, inputs: inputs, needs: &l.under, build: l.build}
}

func (l layer) build(ctx context.Context, out, work string, status *status) (manifest, error) {
	status.step(l.doing)
	disk, tmp, root := diskPath(out, l.name), filepath.Join(work, "tmp"), filepath.Join(work, "root")
	err := errors.Join(os.Mkdir(tmp, 0o755), os.Mkdir(root, 0o755), os.WriteFile(filepath.Join(tmp, "script"), []byte(l.script), 0o600))
	if err == nil && l.files != nil {
		err = os.CopyFS(tmp, l.files)
	}
	if err == nil && l.furnish != nil {
		err = l.furnish(tmp)
	}
	if err == nil {
		err = runTool(ctx, nil, "/bin/cp", "--reflink=auto", diskPath(l.under.dir(), l.under.name), disk)
	}
	if err == nil {
		err = runTool(ctx, nil, "/bin/sh", "-c", layerScript, "sh", disk, tmp, root)
	}
	if err != nil {
		return manifest{}, fmt.Errorf("%s: %w", l.doing, err)
	}
	digest, err := fileDigest(disk)
	return manifest{Digest: digest}, err
}
