package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/internal/flock"
)

var errNeedsRoot = errors.New("this needs root")

// openToolsDir creates the tools directory and holds its lock until done is called.
func (in *installer) openToolsDir(ctx context.Context) (done func(), err error) {
	if !in.privileged {
		return nil, errNeedsRoot
	}
	if err := mkdirPublic(in.binDir()); err != nil {
		return nil, err
	}
	if !Reachable(in.binDir()) {
		return nil, fmt.Errorf("%s is out of reach of unprivileged users; set YURT_TOOLS_DIR to a place that they can enter", in.binDir())
	}
	lock, err := in.lock(ctx)
	if err != nil {
		return nil, err
	}
	done = func() {
		_ = os.RemoveAll(in.scratchDir()) // the next run tries again
		_ = lock.Close()
	}
	// A run that was killed leaves its downloads behind.
	if err := errors.Join(os.RemoveAll(in.scratchDir()), mkdirPublic(in.scratchDir())); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// scratchDir shares a file system with bin, so that a rename between them is atomic.
func (in *installer) scratchDir() string { return filepath.Join(in.toolsDir, ".scratch") }

func (in *installer) lock(ctx context.Context) (*os.File, error) {
	return flock.Dir(ctx, in.toolsDir, func() { in.say("Waiting for another `yurt setup` to finish") })
}

// publish atomically makes a finished file, or a symlink, bin/<program>.
func (in *installer) publish(staged, program string) error {
	return os.Rename(staged, filepath.Join(in.binDir(), program))
}

// publishLink makes bin/<program> a link to target.
func (in *installer) publishLink(target, program string) error {
	link := filepath.Join(in.scratchDir(), program+".link")
	if err := os.Symlink(target, link); err != nil {
		return err
	}
	return in.publish(link, program)
}

// mkdirPublic is MkdirAll without regard to the umask. Directories that already
// exist are someone else's choice, and keep their modes.
func mkdirPublic(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := mkdirPublic(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// makePublic lets everyone read a tree, and only its owner write to it.
func makePublic(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		if entry.IsDir() || isExecutable(path) {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}
