package hostfiles

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// MissingProgramFix is the advice for when one of Yurt's programs is not beside the others.
const MissingProgramFix = "Yurt's three programs belong side by side: reinstall the package, unpack the whole archive, or in a clone run `make build`"

// InstallProgram copies one of Yurt's programs into dir, unless it is already there.
func InstallProgram(source, dir string) (digest string, err error) {
	program, err := os.ReadFile(source)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w; %s", err, MissingProgramFix)
	} else if err != nil {
		return "", err
	}
	err = atomicfile.Update(filepath.Join(dir, filepath.Base(source)), program, atomicfile.Options{Mode: 0o755})
	return fmt.Sprintf("%x", sha256.Sum256(program)), err
}
