// Package layer lays a tar over the guest's own files, for a template's build. It follows
// links wherever they lead, as an image expects, and so must only ever run in a guest.
package layer

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/tarball"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// reserved are the kernel's folders, and the files that each sandbox has its own of.
var reserved = []string{"/dev", "/proc", "/sys", "/etc/hosts", "/etc/hostname", "/etc/machine-id", "/etc/resolv.conf"}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Options say how entries are placed.
type Options struct {
	// Image has the tar be an OCI layer: whiteouts remove, and an entry replaces anything.
	Image bool
	// Owner and Mode, if set, replace those of every entry.
	Owner *Owner
	Mode  *uint32
}

type applier struct {
	Options
	in     *tar.Reader
	dest   string
	buffer []byte
	// written holds what this tar has placed, and the folders above that, which its own whiteouts spare.
	written map[string]bool
}

// Apply places a tar's entries under dest. See also agent.WholeFileRecord.
func Apply(r io.Reader, dest string, options Options) error {
	a := applier{Options: options, in: tar.NewReader(r), dest: dest, buffer: make([]byte, 256<<10), written: map[string]bool{}}
	for {
		header, err := a.in.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("%w: %w", tarball.ErrMalformed, err)
		case err != nil:
			return err
		}
		if err := a.add(header); err != nil {
			return err
		}
	}
}

func (a applier) resolve(name string) string { return path.Join(a.dest, path.Clean("/"+name)) }

func isReserved(name string) bool {
	return slices.ContainsFunc(reserved, func(kept string) bool {
		rest, within := strings.CutPrefix(name, kept)
		return within && (rest == "" || rest[0] == '/')
	})
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func (a applier) add(header *tar.Header) error {
	name := a.resolve(header.Name)
	if header.PAXRecords[agent.WholeFileRecord] != "" && !strings.HasSuffix(a.dest, "/") && !isFolder(a.dest) {
		name = a.dest
	}
	dir, base := path.Dir(name), path.Base(name)
	switch hidden, whiteout := strings.CutPrefix(base, whiteoutPrefix); {
	case header.Typeflag == tar.TypeXGlobalHeader || a.Image && isReserved(name):
		return nil
	case a.Image && base == opaqueMarker:
		return a.hideChildren(dir)
	case a.Image && whiteout:
		return a.hide(path.Join(dir, hidden))
	case !a.Image && name == path.Clean(a.dest) && header.Typeflag == tar.TypeDir:
		// Only a folder's content is copied.
		return a.makeFolder(name)
	}
	if err := a.makeFolder(dir); err != nil {
		return err
	}
	if a.Image || header.Typeflag == tar.TypeDir {
		a.written[name] = true
	}
	if err := a.create(name, header); err != nil || header.Typeflag == tar.TypeLink {
		return err
	}
	return a.describe(name, header)
}

// hide removes what the layers below have at name.
func (a applier) hide(name string) error {
	switch {
	case isReserved(name):
		return nil
	case a.written[name] || name == "/etc" || name == "/":
		return a.hideChildren(name)
	default:
		return os.RemoveAll(name)
	}
}

func (a applier) hideChildren(dir string) error {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = cmp.Or(err, a.hide(path.Join(dir, entry.Name())))
	}
	return err
}

func (a applier) makeFolder(dir string) error {
	if a.written[dir] || dir == "/" {
		return nil
	}
	if err := a.makeFolder(path.Dir(dir)); err != nil {
		return err
	}
	a.written[dir] = true
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err == nil && a.Owner != nil {
		err = os.Lchown(dir, a.Owner.UID, a.Owner.GID)
	}
	return err
}

// create tries before it looks, since most names are free.
func (a applier) create(name string, header *tar.Header) error {
	err := a.make(name, header)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	old, err := os.Lstat(name)
	switch {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeDir && (old.IsDir() || !a.Image && isFolder(name)):
		return nil
	case old.IsDir() && !a.Image:
		return &fs.PathError{Op: "replace", Path: name, Err: unix.EISDIR}
	}
	if err := os.RemoveAll(name); err != nil {
		return err
	}
	return a.make(name, header)
}

func (a applier) make(name string, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return os.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return os.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return os.Link(a.resolve(header.Linkname), name)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		kind := map[byte]uint32{tar.TypeChar: unix.S_IFCHR, tar.TypeBlock: unix.S_IFBLK, tar.TypeFifo: unix.S_IFIFO}[header.Typeflag]
		return named(name, unix.Mknod(name, kind, int(unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor)))))
	}
	// os.OpenFile would add several calls for each of an image's many files.
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return named(name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, a.in, a.buffer)
	return cmp.Or(err, file.Close())
}

// describe sets the owner first, since that clears the setuid bit and capabilities.
func (a applier) describe(name string, header *tar.Header) error {
	owner, mode := *cmp.Or(a.Owner, &Owner{header.Uid, header.Gid}), *cmp.Or(a.Mode, new(uint32(header.Mode&0o7777)))
	err := unix.Lchown(name, owner.UID, owner.GID)
	if err == nil && header.Typeflag != tar.TypeSymlink {
		err = unix.Chmod(name, mode)
	}
	for record, value := range header.PAXRecords {
		if attribute, ok := strings.CutPrefix(record, xattrPrefix); ok && err == nil {
			// Images carry the labels of whatever system made them.
			if err = unix.Lsetxattr(name, attribute, []byte(value), 0); errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EPERM) {
				err = nil
			}
		}
	}
	modified := unix.NsecToTimespec(header.ModTime.UnixNano())
	return named(name, cmp.Or(err, unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)))
}

func named(name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "write", Path: name, Err: err}
}
