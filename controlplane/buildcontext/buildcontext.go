// Package buildcontext reads the tar of files that a Dockerfile copies from. It keeps only
// an index, and reads the tar again for each copy.
package buildcontext

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	maxEntries   = 500_000
	maxNameBytes = 64 << 20
	maxBytes     = 8 << 30
)

// Context is an indexed tar.
type Context struct {
	open    func() io.Reader
	entries []entry
}

type entry struct {
	// name is clean and absolute.
	name, link string
	kind       byte
	mode       int64
	content    [sha256.Size]byte
	archive    bool
}

// Index reads the tar, which may be gzipped, once. Each call of open starts it afresh.
func Index(open func() io.Reader) (*Context, error) {
	c := &Context{open: open}
	var names, size int64
	err := c.each(func(header *tar.Header, content io.Reader) (bool, error) {
		e := entry{name: strings.Clone(path.Clean("/" + header.Name)), link: strings.Clone(header.Linkname), kind: header.Typeflag, mode: header.Mode & 0o7777}
		names, size = names+int64(len(header.Name)+len(e.link)), size+min(header.Size, maxBytes+1)
		switch {
		case len(c.entries) == maxEntries || names > maxNameBytes || size > maxBytes:
			return false, api.Problemf(api.CodeTooLarge, "the context is over the limit of %d files or %d GiB; leave some out with .dockerignore", maxEntries, maxBytes>>30)
		case e.kind == tar.TypeLink:
			return false, api.Problemf(api.CodeInvalidRequest, "%.200q in the context is a hard link; make the tar with --hard-dereference", header.Name)
		case e.kind == tar.TypeReg:
			hash, start := sha256.New(), make([]byte, 512)
			n, _ := io.ReadFull(io.TeeReader(content, hash), start)
			if _, err := io.Copy(hash, content); err != nil {
				return false, err
			}
			e.content, e.archive = [sha256.Size]byte(hash.Sum(nil)), isArchive(e.name, start[:n])
		}
		c.entries = append(c.entries, e)
		return true, nil
	})
	return c, err
}

// isArchive goes by the name where the tar would be compressed, since a plain .gz is not one.
func isArchive(name string, start []byte) bool {
	return len(start) > 262 && string(start[257:262]) == "ustar" || path.Ext(strings.TrimSuffix(name, path.Ext(name))) == ".tar" ||
		strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".txz") || strings.HasSuffix(name, ".tbz2")
}

// each visits the entries in order, for as long as visit reports true.
func (c *Context) each(visit func(*tar.Header, io.Reader) (bool, error)) (err error) {
	buffered := bufio.NewReader(c.open())
	var stream io.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if stream, err = gzip.NewReader(buffered); err != nil {
			return malformed(err)
		}
	}
	// Headers count too, which a small upload could have without end.
	for in, more := tar.NewReader(io.LimitReader(stream, 2*maxBytes)), true; more; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			more, err = visit(header, in)
		}
		if err != nil {
			return malformed(err)
		}
	}
	return nil
}

func malformed(err error) error {
	return cmp.Or(asProblem(err), api.Problemf(api.CodeInvalidRequest, "the context is not a tar, or is cut short (%s)", fmt.Sprint(err)))
}

func asProblem(err error) *api.Problem {
	problem, _ := errors.AsType[*api.Problem](err)
	return problem
}
