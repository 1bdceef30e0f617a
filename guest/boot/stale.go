package boot

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// clearStale removes from /run what spoke of the last boot's processes. The rest stays,
// since images ship folders and files there. What cannot be removed troubles only its owner.
func clearStale() error {
	// The second is usually a link to the first, and a walk follows no link.
	for _, top := range []string{"/run", "/var/run"} {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.Type() == fs.ModeSocket:
				_ = os.Remove(path)
			case entry.Type().IsRegular() && namesAProcess(path):
				forget(path)
			}
			return nil
		})
	}
	return nil
}

func namesAProcess(path string) bool {
	extension := filepath.Ext(path)
	return extension == ".pid" || extension == ".lock" || filepath.Base(path) == "pid" || filepath.Dir(path) == "/run/lock"
}

// forget only empties a file that its owner could not make again, such as the
// /run/nginx.pid that an image hands to a user. One that is empty names no process.
func forget(path string) {
	var file, dir syscall.Stat_t
	if syscall.Lstat(path, &file) != nil || syscall.Stat(filepath.Dir(path), &dir) != nil || file.Size == 0 {
		return
	}
	const groupWrites, allWrite = 0o020, 0o002
	if file.Uid == 0 || file.Uid == dir.Uid || dir.Mode&allWrite != 0 || dir.Mode&groupWrites != 0 && file.Gid == dir.Gid {
		_ = os.Remove(path)
	} else {
		_ = os.Truncate(path, 0)
	}
}
