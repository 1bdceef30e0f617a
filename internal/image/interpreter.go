package image

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/yurt-sandbox/yurt/interpreter"
)

var (
	//go:embed interpreter-packages.sh
	interpreterPackagesScript string
	//go:embed interpreter.sh
	interpreterScript string
)

// The server is a layer of its own, so that a new one needs no download.
func interpreterRecipe() recipe {
	packages := layer{name: "interpreter-packages", doing: "installing Debian's packages", under: baseRecipe(), script: interpreterPackagesScript, furnish: describeMirror}
	return layer{name: "interpreter", doing: "installing the server", under: packages.recipe(), script: interpreterScript, files: interpreter.Files}.recipe()
}

// LoadInterpreter is LoadBase for the code interpreter: the base with IPython, pandas, matplotlib and its server.
func LoadInterpreter(ctx context.Context, progress io.Writer) (Disk, error) {
	return interpreterRecipe().loadDisk(ctx, progress)
}

// describeMirror lets a layer's apt reach what mmdebstrap does.
func describeMirror(tmp string) error {
	if sources := mirror(); sources != "" {
		if !strings.HasPrefix(sources, "deb") {
			sources = fmt.Sprintf("deb %s %s main", sources, suite)
		}
		if err := os.WriteFile(filepath.Join(tmp, "sources.list"), []byte(sources+"\n"), 0o600); err != nil {
			return err
		}
	}
	roots, err := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, os.WriteFile(filepath.Join(tmp, "host-roots.pem"), roots, 0o600))
}
