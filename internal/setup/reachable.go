package setup

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	othersRead    fs.FileMode = 0o004
	othersExecute fs.FileMode = 0o001

	maxSymlinks = 40 // the kernel's limit
)

// Reachable reports whether an arbitrary unprivileged uid can use path: read a
// file, also execute a program, or enter a directory. Every directory on the way
// counts, those that hold a symlink as well as those that it leads through.
// Only mode bits are consulted, not ACLs.
func Reachable(path string) bool {
	if path == "" {
		return false
	}
	if !filepath.IsAbs(path) {
		wd, err := os.Getwd()
		if err != nil {
			return false
		}
		path = wd + "/" + path // Join would drop a ".." that follows a symlink
	}
	at, rest, links := "/", strings.Split(path, "/"), 0
	for len(rest) > 0 {
		if info, err := os.Stat(at); err != nil || !info.IsDir() || !openToOthers(info) {
			return false
		}
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil { // not a symlink, or absent, which the next Stat finds
			at = next
			continue
		}
		if links++; links > maxSymlinks {
			return false
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	info, err := os.Stat(at)
	return err == nil && openToOthers(info)
}

func openToOthers(info fs.FileInfo) bool {
	need := othersRead
	if info.IsDir() {
		need = othersExecute
	} else if info.Mode()&0o111 != 0 {
		need |= othersExecute
	}
	return info.Mode()&need == need
}
