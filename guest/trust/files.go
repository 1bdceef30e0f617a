package trust

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Files are written with bare system calls. Package os would run much that an
// emulator has yet to translate, on the path of a create.

// statFile is nil unless path leads to a regular file with something in it.
func statFile(path string) fs.FileInfo {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return info
	}
	return nil
}

// appendOnce adds lines to a file that lacks them, making it if need be.
func appendOnce(path string, lines []byte) error {
	if statFile(path) == nil {
		return replace(path, lines, 0o644)
	}
	text, err := os.ReadFile(path)
	if err != nil || bytes.Contains(text, lines) {
		return err
	}
	return appendTo(path, lines)
}

// appendTo starts on a new line, whatever the file ends with.
func appendTo(path string, lines []byte) error {
	return write(path, unix.O_APPEND, 0, append([]byte("\n"), lines...))
}

// replace never shows a running tool half of a file that was there. It follows a
// link that leads somewhere.
func replace(path string, content []byte, mode uint32) error {
	err := create(path, content, mode)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A full disk would not take it again.
	if old, _ := os.ReadFile(path); bytes.Equal(old, content) {
		return nil
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temporary := path + ".yurt-new"
	_ = os.Remove(temporary)
	if err := create(temporary, content, mode); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

func create(path string, content []byte, mode uint32) error {
	err := write(path, unix.O_CREAT|unix.O_EXCL, mode, content)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = write(path, unix.O_CREAT|unix.O_EXCL, mode, content)
		}
	}
	return err
}

// write adds all of content or none, since half a certificate spoils a whole store.
func write(path string, flags int, mode uint32, content []byte) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC|flags, mode)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	for written := 0; written < len(content); {
		n, err := unix.Write(fd, content[written:])
		if err != nil {
			if start, err := unix.Seek(fd, -int64(written), unix.SEEK_END); err == nil {
				_ = unix.Ftruncate(fd, start)
			}
			return &fs.PathError{Op: "write", Path: path, Err: err}
		}
		written += n
	}
	return nil
}
