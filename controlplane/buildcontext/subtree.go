package buildcontext

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

// Subtree is one file or folder of a tar that was made for a single copy. Unlike a
// Selection it needs no index, keeps hard links, and follows no symbolic one.
type Subtree struct {
	// Open starts the tar, which may be gzipped, afresh.
	Open func() io.Reader
	Root string
}

// each visits the entries as the guest's agent is to get them.
func (s Subtree) each(visit func(*tar.Header, io.Reader) error) error {
	root := path.Clean("/" + s.Root)
	within := func(name string) (string, bool) {
		rest, ok := strings.CutPrefix(path.Clean("/"+name)+"/", strings.TrimSuffix(root, "/")+"/")
		return path.Clean(rest), ok
	}
	entries, size, found := 0, int64(0), root == "/"
	err := (&Context{open: s.Open}).each(func(header *tar.Header, content io.Reader) (bool, error) {
		if entries, size = entries+1, size+min(header.Size, maxBytes+1); entries > maxEntries || size > maxBytes {
			return false, api.Problemf(api.CodeTooLarge, "the upload is over the limit of %d files or %d GiB; leave some out with .dockerignore", maxEntries, maxBytes>>30)
		}
		name, selected := within(header.Name)
		placed := &tar.Header{Typeflag: header.Typeflag, Name: name, Linkname: header.Linkname, Mode: header.Mode & 0o7777, Size: header.Size, ModTime: header.ModTime}
		switch kind := header.Typeflag; {
		case !selected || kind != tar.TypeReg && kind != tar.TypeDir && kind != tar.TypeSymlink && kind != tar.TypeLink:
			return true, nil
		case kind == tar.TypeLink:
			if placed.Linkname, selected = within(header.Linkname); !selected {
				return false, api.Problemf(api.CodeInvalidRequest, "%.200q is a hard link to a file that is not copied with it", header.Name)
			}
		case name == "." && kind != tar.TypeDir:
			placed.Name, placed.PAXRecords = path.Base(root), map[string]string{agent.WholeFileRecord: "1"}
		}
		found = true
		return true, visit(placed, content)
	})
	if err == nil && !found {
		return api.Problemf(api.CodeInvalidRequest, "the upload has no %.200q; check the path, and .dockerignore", root[1:])
	}
	return err
}

// Digest changes with the names, modes and contents, and not with times or owners.
func (s Subtree) Digest() (string, error) {
	hash := sha256.New()
	err := s.each(func(header *tar.Header, content io.Reader) error {
		fmt.Fprintf(hash, "%q %d %c %o %q %d\n", header.Name, len(header.PAXRecords), header.Typeflag, header.Mode, header.Linkname, header.Size)
		_, err := io.Copy(hash, content)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// Write makes the tar that the guest's agent copies from.
func (s Subtree) Write(w io.Writer) error {
	out := tar.NewWriter(w)
	err := s.each(func(header *tar.Header, content io.Reader) error {
		err := out.WriteHeader(header)
		if err == nil {
			_, err = io.Copy(out, content)
		}
		return err
	})
	return cmp.Or(err, out.Close())
}
