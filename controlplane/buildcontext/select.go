package buildcontext

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const maxLinks = 16

// Selection is what one source of a COPY names.
type Selection struct {
	context *Context
	// placed maps an entry's index to where it goes.
	placed map[int]placement
	// Archive names a tar that the source named by itself, if there is one.
	Archive string
}

type placement struct {
	name  string
	whole bool
}

// Select takes a clean absolute path, which may have wildcards. One without must exist.
func (c *Context) Select(pattern string) (Selection, error) {
	s := Selection{context: c, placed: map[int]placement{}}
	wild, asked := strings.ContainsAny(pattern, `*?[`), pattern
	if !wild {
		pattern = c.follow(pattern)
	}
	depth := strings.Count(strings.TrimSuffix(pattern, "/"), "/")
	for i, e := range c.entries {
		parts := strings.SplitN(e.name, "/", depth+2)
		top := cmp.Or(strings.Join(parts[:min(len(parts), depth+1)], "/"), "/")
		if matches, _ := path.Match(pattern, top); top != pattern && (!wild || !matches || top == "/") {
			continue
		}
		switch {
		case e.kind != tar.TypeReg && e.kind != tar.TypeDir && e.kind != tar.TypeSymlink:
		case e.name != top || e.kind == tar.TypeDir:
			s.placed[i] = placement{name: path.Join(".", strings.TrimPrefix(e.name, top))}
		case wild:
			s.placed[i] = placement{path.Base(e.name), true}
		default:
			s.placed[i] = placement{path.Base(asked), true}
		}
		if s.placed[i].whole && e.archive {
			s.Archive = e.name[1:]
		}
	}
	if len(s.placed) == 0 && !wild && asked != "/" {
		return s, api.Problemf(api.CodeInvalidRequest, "the build's context has no %q; check the path, and .dockerignore", asked[1:])
	}
	return s, nil
}

// follow takes a link that a source names to where it leads in the context.
func (c *Context) follow(name string) string {
	for range maxLinks {
		i := slices.IndexFunc(c.entries, func(e entry) bool { return e.kind == tar.TypeSymlink && strings.HasPrefix(name+"/", e.name+"/") })
		if i < 0 {
			break
		}
		link := c.entries[i]
		if !path.IsAbs(link.link) {
			link.link = path.Join(path.Dir(link.name), link.link)
		}
		name = path.Join(link.link, strings.TrimPrefix(name, link.name))
	}
	return name
}

// Digest changes with the names, modes and contents, and not with times, owners or order.
func (s Selection) Digest() string {
	var lines []string
	for i, placed := range s.placed {
		e := s.context.entries[i]
		lines = append(lines, fmt.Sprintf("%q %t %c %o %q %x", placed.name, placed.whole, e.kind, e.mode, e.link, e.content))
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

// Write makes the tar that the guest's agent copies from, with root as every owner.
func (s Selection) Write(w io.Writer) error {
	out := tar.NewWriter(w)
	if len(s.placed) == 0 {
		return out.Close()
	}
	i, last := -1, slices.Max(slices.Collect(maps.Keys(s.placed)))
	err := s.context.each(func(header *tar.Header, content io.Reader) (bool, error) {
		i++
		placed, selected := s.placed[i]
		if !selected {
			return true, nil
		}
		e := s.context.entries[i]
		copied := &tar.Header{Typeflag: e.kind, Name: placed.name, Linkname: e.link, Mode: e.mode, Size: header.Size, ModTime: header.ModTime}
		if placed.whole {
			copied.PAXRecords = map[string]string{agent.WholeFileRecord: "1"}
		}
		err := out.WriteHeader(copied)
		if err == nil {
			_, err = io.Copy(out, content)
		}
		return i < last, err
	})
	return cmp.Or(err, out.Close())
}
