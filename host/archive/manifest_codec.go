package archive

import (
	"bytes"
	"cmp"
	"slices"
)

// Marshal returns the manifest as it is stored.
func (m *Manifest) Marshal() []byte {
	// Sorted, the public list says nothing of where in the files each chunk goes.
	chunks := slices.Compact(slices.SortedFunc(m.chunks(), compareChunks))
	keyID := m.space.keyID()
	var public, body writer
	public.raw(m.upload[:])
	public.raw(keyID[:])
	public.text([]byte(m.space.name))
	public.text([]byte(m.id))
	public.chunks(chunks)

	body.text(m.metadata)
	body.size(m.chunkSize)
	for _, file := range m.files {
		body.flag(file.present)
		body.size(file.size)
		body.number(len(file.chunks))
		for _, p := range file.chunks {
			reference, _ := slices.BinarySearchFunc(chunks, p.chunk, compareChunks)
			body.number(p.position)
			body.number(reference)
		}
	}
	return manifestRecord.wrap(append(public, m.space.seal(m.object(), body, public)...))
}

// ParseManifest authenticates what Marshal returned for this space and id.
func ParseManifest(space Space, id string, data []byte) (*Manifest, error) {
	object, err := manifestObject(space.name, id)
	if err != nil {
		return nil, err
	}
	outside, err := parseEnvelope(object, data)
	if err != nil {
		return nil, err
	}
	if outside.keyID != space.keyID() {
		return nil, &ObjectError{Object: object, Cause: ErrWrongKey}
	}
	plain, err := space.unseal(object, outside.body, outside.public)
	if err != nil {
		return nil, &ObjectError{object, ErrDamagedManifest, "it fails authentication"}
	}
	body := reader{rest: plain}
	m := &Manifest{space: space, id: id, upload: outside.upload, metadata: bytes.Clone(body.text()), chunkSize: body.size()}
	if body.require(len(m.metadata) <= MaxMetadata && minChunkSize <= m.chunkSize && m.chunkSize <= maxChunkSize) {
		for i := range m.files {
			m.files[i] = body.layout(m.chunkSize, outside.chunks)
		}
	}
	if !body.finished() {
		return nil, &ObjectError{object, ErrDamagedManifest, "its list of files is malformed"}
	}
	return m, nil
}

// An envelope is what can be read of a manifest without its key.
type envelope struct {
	upload       uploadID
	keyID        hash
	chunks       []chunk
	public, body []byte
}

func parseEnvelope(object string, data []byte) (envelope, error) {
	payload, err := manifestRecord.unwrap(object, data)
	if err != nil {
		return envelope{}, err
	}
	r := reader{rest: payload}
	e := envelope{upload: r.upload(), keyID: r.hash()}
	space, id := string(r.text()), string(r.text())
	e.chunks = r.chunks()
	if space == TemplatesName {
		r.require(e.keyID == hash{} && !slices.ContainsFunc(e.chunks, func(c chunk) bool { return !c.shared }))
	}
	own, err := manifestObject(space, id)
	if r.failed || err != nil {
		return envelope{}, &ObjectError{object, ErrDamagedManifest, "its header is malformed"}
	}
	if own != object {
		return envelope{}, &ObjectError{object, ErrDamagedManifest, "it is a copy of " + own}
	}
	e.public, e.body = payload[:len(payload)-len(r.rest)], r.rest
	return e, nil
}

func (r *reader) layout(chunkSize int64, chunks []chunk) layout {
	file := layout{present: r.flag(), size: r.size()}
	r.require(0 <= file.size && file.size <= MaxFileSize && (file.present || file.size == 0))
	previous := -1
	for range r.count(8) {
		position, reference := r.number(), r.number()
		if !r.require(previous < position && position < file.positions(chunkSize) && reference < len(chunks)) {
			break
		}
		file.chunks = append(file.chunks, placed{position, chunks[reference]})
		previous = position
	}
	return file
}

func compareChunks(a, b chunk) int {
	return cmp.Or(bytes.Compare(a.upload[:], b.upload[:]), bytes.Compare(a.hash[:], b.hash[:]))
}

// chunks writes a sorted list, naming each upload once.
func (w *writer) chunks(sorted []chunk) {
	var groups [][]chunk
	for start, end := 0, 1; end <= len(sorted); end++ {
		if end == len(sorted) || sorted[end].upload != sorted[start].upload || sorted[end].shared != sorted[start].shared {
			groups, start = append(groups, sorted[start:end]), end
		}
	}
	w.number(len(groups))
	for _, group := range groups {
		w.raw(group[0].upload[:])
		w.flag(group[0].shared)
		w.number(len(group))
		for _, c := range group {
			w.raw(c.hash[:])
		}
	}
}

func (r *reader) chunks() (chunks []chunk) {
	for range r.count(len(uploadID{})) {
		upload, shared := r.upload(), r.flag()
		for range r.count(len(hash{})) {
			c := chunk{content{r.hash(), shared}, upload}
			r.require(!c.zero() && (len(chunks) == 0 || compareChunks(chunks[len(chunks)-1], c) < 0))
			chunks = append(chunks, c)
		}
	}
	return chunks
}
