// Package tarball moves a folder as a tar stream, with its owners, modes, times and links.
package tarball

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const bufferBytes = 256 << 10

// Pack writes what is in dir, under names that are relative to it. It follows no link
// beneath dir, and leaves out sockets, pipes, devices and whatever vanishes meanwhile.
func Pack(w io.Writer, dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() {
		return &fs.PathError{Op: "pack", Path: dir, Err: syscall.ENOTDIR}
	}
	return Gather(w, []string{dir}, "")
}

// Gather packs each folder as Pack does, all into one tar. Any other path goes in under its
// last name, with a PAX record of the name given. It follows the paths themselves if they are links.
// With a record, it leaves out what is mounted beneath them.
func Gather(w io.Writer, paths []string, record string) error {
	buffered := bufio.NewWriterSize(w, bufferBytes)
	p := packer{out: tar.NewWriter(buffered), linked: map[[2]uint64]string{}, buffer: make([]byte, bufferBytes)}
	for _, given := range paths {
		top, err := filepath.EvalSymlinks(given)
		if err != nil {
			return err
		}
		if err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			header := &tar.Header{}
			if header.Name, _ = filepath.Rel(top, path); err == nil && path == top && !entry.IsDir() {
				header.Name, header.PAXRecords = filepath.Base(given), map[string]string{record: "1"}
			}
			if err == nil && record != "" && entry.IsDir() && device(path) != device(top) {
				return fs.SkipDir
			} else if err == nil {
				err = p.add(path, header)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}); err != nil {
			return err
		}
	}
	return errors.Join(p.out.Close(), buffered.Flush())
}

func device(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Lstat(path, &stat)
	return stat.Dev
}

type packer struct {
	out *tar.Writer
	// linked maps the device and inode of a file with several names to the first.
	linked map[[2]uint64]string
	buffer []byte
}

// add fills in all of the header but its name.
func (p packer) add(path string, header *tar.Header) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	name := header.Name
	stat := info.Sys().(*syscall.Stat_t)
	header.Mode, header.Uid, header.Gid, header.ModTime, header.Format = int64(stat.Mode&0o7777), int(stat.Uid), int(stat.Gid), info.ModTime(), tar.FormatPAX
	inode := [2]uint64{stat.Dev, stat.Ino}
	switch first, seen := p.linked[inode]; {
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
	case !info.Mode().IsRegular():
		return nil
	case seen:
		header.Typeflag, header.Linkname = tar.TypeLink, first
	default:
		header.Typeflag = tar.TypeReg
		if err = p.addFile(path, header); err == nil && stat.Nlink > 1 {
			p.linked[inode] = name
		}
		return err
	}
	return p.out.WriteHeader(header)
}

func (p packer) addFile(path string, header *tar.Header) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	// Another file may have taken the name since it was looked at.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Size = info.Size()
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.out, io.LimitReader(file, header.Size), p.buffer)
	if err == nil && n < header.Size {
		err = fmt.Errorf("%s: %w", path, ErrShrank)
	}
	return err
}

// ErrShrank means that a file ended before the size that had been announced for it.
var ErrShrank = errors.New("the file shrank while it was read")
