package tarball

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// ErrMalformed means that the stream is not a tar, or names something outside its folder.
var ErrMalformed = errors.New("the tar is malformed")

// Options say how far a tar is trusted.
type Options struct {
	// Owner maps an entry's user and group to those to give it. Nil leaves them the caller's.
	Owner func(uid, gid int) (int, int)
	// Privileged keeps the setuid and setgid bits, and takes sparse files, whose few bytes can fill a disk.
	Privileged bool
}

// Unpack writes nothing outside dir, whatever names and links the tar has. A file that
// is there already is replaced whole or left as it was. Devices and pipes are left out.
// A folder that is there already keeps its mode and owner.
func Unpack(r io.Reader, dir string, options Options) error {
	_, missing := os.Stat(dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{Options: options, root: root, in: tar.NewReader(r), buffer: make([]byte, bufferBytes), made: map[string]*folder{}}
	if missing != nil {
		if err := u.remember("."); err != nil {
			return err
		}
	}
	for {
		header, err := u.in.Next()
		if errors.Is(err, io.EOF) {
			return u.describeFolders()
		} else if err != nil {
			return malformed(err)
		}
		if header.Name, err = inside(header.Name); err == nil {
			err = u.add(header)
		}
		if err != nil {
			return err
		}
	}
}

func malformed(err error) error {
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrFieldTooLong) {
		return fmt.Errorf("%w: it is cut short, compressed or not a tar at all (%w)", ErrMalformed, err)
	}
	return err
}

// inside drops a leading slash, as tar does.
func inside(name string) (string, error) {
	cleaned := path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(cleaned) {
		return "", fmt.Errorf("%w: %.200q is outside its folder", ErrMalformed, name)
	}
	return cleaned, nil
}

type unpacker struct {
	Options
	root   *os.Root
	in     *tar.Reader
	buffer []byte
	made   map[string]*folder
}

// folder is one that the unpacker made, with only as much of its header as describe reads.
type folder struct {
	identity fs.FileInfo
	header   tar.Header
}

func (u unpacker) remember(name string) error {
	identity, err := u.root.Lstat(name)
	u.made[strings.Clone(name)] = &folder{identity, tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}}
	return err
}

func (u unpacker) makeFolder(name string) error {
	if _, err := u.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) || name == "." {
		return u.root.MkdirAll(name, 0o755)
	}
	if err := u.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	return cmp.Or(u.root.Mkdir(name, 0o755), u.remember(name))
}

// describeFolders comes last, since a folder's mode may forbid writing to it, and writing changes its time.
func (u unpacker) describeFolders() error {
	for _, name := range slices.SortedFunc(maps.Keys(u.made), func(a, b string) int { return len(path.Join("/", b)) - len(path.Join("/", a)) }) {
		// A link on the way to it may lead elsewhere by now.
		if now, err := u.root.Lstat(name); err != nil || !os.SameFile(now, u.made[name].identity) {
			continue
		}
		if err := u.describe(name, &u.made[name].header); err != nil {
			return err
		}
	}
	return nil
}

func sparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return header.Typeflag == tar.TypeGNUSparse
}

func (u unpacker) add(header *tar.Header) error {
	if header.Typeflag == tar.TypeDir {
		err := u.makeFolder(header.Name)
		if made := u.made[header.Name]; made != nil {
			made.header = tar.Header{Typeflag: tar.TypeDir, Mode: header.Mode, Uid: header.Uid, Gid: header.Gid, ModTime: header.ModTime}
		}
		return err
	}
	if !u.Privileged && sparse(header) {
		return fmt.Errorf("%w: %.200q is a sparse file", ErrMalformed, header.Name)
	}
	if !slices.Contains([]byte{tar.TypeReg, tar.TypeGNUSparse, tar.TypeSymlink, tar.TypeLink}, header.Typeflag) {
		return nil
	}
	if err := u.makeFolder(path.Dir(header.Name)); err != nil {
		return err
	}
	// Renaming also keeps a write from going through a link that has the name.
	temporary := path.Join(path.Dir(header.Name), ".yurt-"+rand.Text()[:12])
	defer u.root.Remove(temporary) //nolint:errcheck // It has usually been renamed.
	err := u.create(temporary, header)
	if err == nil {
		err = u.root.Rename(temporary, header.Name)
	}
	if cause := errors.Unwrap(err); cause != nil && !errors.Is(err, ErrMalformed) {
		// Under the name that the caller knows.
		return &fs.PathError{Op: "write", Path: header.Name, Err: cause}
	}
	return err
}

func (u unpacker) create(name string, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeLink:
		first, err := inside(header.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(first, name)
	case tar.TypeSymlink:
		if err := u.root.Symlink(header.Linkname, name); err != nil {
			return err
		}
	default:
		file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, u.in, u.buffer)
		if closeErr := file.Close(); err != nil || closeErr != nil {
			return cmp.Or(malformed(err), closeErr)
		}
	}
	return u.describe(name, header)
}

// describe sets the owner first, since that clears the setuid bit.
func (u unpacker) describe(name string, header *tar.Header) error {
	if u.Owner != nil {
		uid, gid := u.Owner(header.Uid, header.Gid)
		if err := u.root.Lchown(name, uid, gid); err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	kept := fs.ModePerm | fs.ModeSticky
	if u.Privileged {
		kept |= fs.ModeSetuid | fs.ModeSetgid
	}
	return cmp.Or(u.root.Chtimes(name, header.ModTime, header.ModTime), u.root.Chmod(name, header.FileInfo().Mode()&kept))
}
