package archive

// OwnBytes is the size, before compression, of the chunks that are not a template's.
// It does not depend on which other snapshots share them.
func (m *Manifest) OwnBytes() (total int64) {
	counted := map[content]bool{}
	for _, file := range m.files {
		for _, p := range file.chunks {
			if span := file.span(p.position, m.chunkSize); !p.shared && !counted[p.content] {
				counted[p.content] = true
				total += span.End - span.Start
			}
		}
	}
	return total
}
