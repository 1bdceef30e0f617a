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
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, bufferBytes)
	p := packer{out: tar.NewWriter(buffered), dir: dir, linked: map[[2]uint64]string{}, buffer: make([]byte, bufferBytes)}
	if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = p.add(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}); err != nil {
		return err
	}
	return errors.Join(p.out.Close(), buffered.Flush())
}

type packer struct {
	out *tar.Writer
	dir string
	// linked maps the device and inode of a file with several names to the first.
	linked map[[2]uint64]string
	buffer []byte
}

func (p packer) add(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	name, _ := filepath.Rel(p.dir, path)
	stat := info.Sys().(*syscall.Stat_t)
	header := &tar.Header{Name: name, Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: info.ModTime(), Format: tar.FormatPAX}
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
