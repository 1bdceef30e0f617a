package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// parentOf is filepath.Dir with no cleaning.
func parentOf(path string) string {
	parent, _ := filepath.Split(strings.TrimRight(path, "/"))
	if parent = strings.TrimRight(parent, "/"); parent == "" {
		return "/"
	}
	return parent
}

// makeFolder is os.MkdirAll, with what it makes given to the request's user.
func (r request) makeFolder(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := r.makeFolder(parentOf(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			return nil
		}
		return err
	}
	return os.Chown(path, int(r.account.Uid), int(r.account.Gid))
}

func (r request) mkdir() (agent.FileResult, error) {
	err := r.makeFolder(r.path)
	if err == nil && r.Mode != nil {
		err = unix.Chmod(r.path, *r.Mode)
	}
	if err != nil {
		return agent.FileResult{}, err
	}
	return described(r.path)
}

func (r request) newFolder() (agent.FileResult, error) {
	if info, err := os.Stat(r.path); err == nil && info.IsDir() {
		return agent.FileResult{}, syscall.EEXIST
	}
	return r.mkdir()
}

func (r request) move() (agent.FileResult, error) {
	to, flags := r.resolve(r.To), uint(unix.RENAME_NOREPLACE)
	if r.Force {
		flags = 0
	}
	_, err := os.Lstat(r.path)
	if err == nil {
		err = r.makeFolder(parentOf(to))
	}
	if err != nil {
		return agent.FileResult{}, err
	}
	switch err := unix.Renameat2(unix.AT_FDCWD, r.path, unix.AT_FDCWD, to, flags); {
	case errors.Is(err, unix.EXDEV):
		return agent.FileResult{}, agent.Errorf(agent.CodeFileRefused, "%s and %s are on different file systems; run mv, which copies", r.path, to)
	case err != nil:
		return agent.FileResult{}, &os.LinkError{Op: "move", Old: r.path, New: to, Err: err}
	}
	return r.described(to)
}

func (r request) remove() (result agent.FileResult, _ error) {
	info, err := os.Lstat(r.path)
	if err != nil {
		return result, err
	}
	if root, err := os.Stat("/"); err == nil && os.SameFile(info, root) {
		return result, agent.Errorf(agent.CodeFileRefused, "%s is the root of the sandbox's files", r.path)
	}
	if r.Force {
		return result, os.RemoveAll(r.path)
	}
	return result, os.Remove(r.path)
}
