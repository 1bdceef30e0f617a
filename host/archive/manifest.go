package archive

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/yurt-sandbox/yurt/host/archive/extents"
)

// A Manifest describes one stored snapshot. It never changes.
type Manifest struct {
	space     Space
	id        string
	upload    uploadID
	metadata  []byte
	chunkSize int64
	files     [fileCount]layout
}

// A layout places a file's chunks, in order. The gaps are zeros.
type layout struct {
	present bool
	size    int64
	chunks  []placed
}

type placed struct {
	position int
	chunk
}

// ID is the snapshot's name within its space.
func (m *Manifest) ID() string { return m.id }

// Metadata is what the caller saved with the snapshot.
func (m *Manifest) Metadata() []byte { return bytes.Clone(m.metadata) }

func (m *Manifest) object() string { return manifestRecord.folder + "/" + m.space.name + "/" + m.id }

func manifestObject(space, id string) (string, error) {
	if space != TemplatesName && !validName.MatchString(space) {
		return "", fmt.Errorf("%q cannot name a project", space)
	}
	if !validName.MatchString(id) {
		return "", fmt.Errorf("%q cannot name a snapshot", id)
	}
	return manifestRecord.folder + "/" + space + "/" + id, nil
}

// servesIn refuses a manifest whose chunks a snapshot in space cannot share.
func (m *Manifest) servesIn(space Space) error {
	switch {
	case m.space.shared():
		return nil
	case m.space.name != space.name:
		return fmt.Errorf("snapshot %s belongs to %v, not to %v", m.id, m.space, space)
	case m.space.keyID() != space.keyID():
		return &ObjectError{Object: m.object(), Cause: ErrWrongKey}
	}
	return nil
}

// sameFiles reports whether two manifests of one space describe the same bytes,
// whichever copies of them they refer to.
func (m *Manifest) sameFiles(other *Manifest) bool {
	name := func(p placed) content {
		if p.shared {
			return m.space.contentOf(p.hash)
		}
		return p.content
	}
	same := func(a, b placed) bool { return a.position == b.position && name(a) == name(b) }
	return m.chunkSize == other.chunkSize && slices.EqualFunc(m.files[:], other.files[:], func(a, b layout) bool {
		return a.present == b.present && a.size == b.size && slices.EqualFunc(a.chunks, b.chunks, same)
	})
}

func (m *Manifest) chunks() iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		for _, file := range m.files {
			for _, p := range file.chunks {
				if !yield(p.chunk) {
					return
				}
			}
		}
	}
}

func (l layout) at(position int) chunk {
	i, found := slices.BinarySearchFunc(l.chunks, position, func(p placed, position int) int { return cmp.Compare(p.position, position) })
	if !found {
		return chunk{}
	}
	return l.chunks[i].chunk
}

func (l layout) positions(chunkSize int64) int { return int((l.size + chunkSize - 1) / chunkSize) }

// span is the bytes at a position, which are fewer than a chunk at the file's end.
func (l layout) span(position int, chunkSize int64) extents.Range {
	start := int64(position) * chunkSize
	return extents.Range{Start: start, End: min(start+chunkSize, l.size)}
}
