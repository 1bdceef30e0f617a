package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	"github.com/yurt-sandbox/yurt/host/archive/extents"
)

var zeros [maxChunkSize]byte

// An upload fills in a manifest from local files, and puts the chunks that are new.
type upload struct {
	store    *Store
	manifest *Manifest
	batch    bucket.Batch
	cost     *meter

	mu sync.Mutex
	// available holds chunks that are borrowed, and those that this upload has taken
	// on: if one of them cannot be put, the whole upload fails.
	available map[content]chunk
}

func (u *upload) files(ctx context.Context, snapshot Snapshot) error {
	u.batch = bucket.NewBatch(u.store.bucket)
	defer u.batch.Close()
	for i, file := range snapshot.Files.all() {
		if file == nil {
			continue
		}
		if err := u.file(ctx, i, file, snapshot.Parent); err != nil {
			return fmt.Errorf("%s: %w", fileNames[i], err)
		}
	}
	return u.batch.Commit()
}

func (u *upload) file(ctx context.Context, which int, file *os.File, parent Local) error {
	before, err := file.Stat()
	if err != nil {
		return err
	}
	if !before.Mode().IsRegular() || before.Size() > MaxFileSize {
		return fmt.Errorf("it is not a regular file of at most %d GiB", MaxFileSize>>30)
	}
	chunkSize := u.manifest.chunkSize
	l := layout{present: true, size: before.Size()}
	inherited := inheritance(parent, which, file, l, chunkSize)
	var unread []int
	for position, hasData := range touched(extents.Data(file, l.size), l.positions(chunkSize), chunkSize) {
		if !hasData {
			continue
		}
		was, unchanged := inherited(position)
		if unchanged && was.zero() {
			continue
		}
		c, borrowed := u.available[was.content]
		if !unchanged || !borrowed {
			unread = append(unread, len(l.chunks))
		}
		l.chunks = append(l.chunks, placed{position, c})
	}
	err = u.store.inParallel(ctx, len(unread), chunkSize, func(ctx context.Context, i int, buffer []byte) (err error) {
		p := &l.chunks[unread[i]]
		data, err := readSpan(file, l.span(p.position, chunkSize), buffer, u.cost)
		if err == nil {
			p.chunk, err = u.chunk(ctx, data)
		}
		return err
	})
	if err != nil {
		return err
	}
	after, err := file.Stat()
	if err != nil {
		return err
	}
	if after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		return errors.New("it was written to while it was saved")
	}
	l.chunks = slices.DeleteFunc(l.chunks, placed.zero)
	u.manifest.files[which] = l
	return nil
}

// discard gives back the room that a failed upload took, which others need sooner
// than Collect would free it. No manifest has named these chunks.
func (u *upload) discard(ctx context.Context) {
	own := slices.DeleteFunc(slices.Collect(maps.Values(u.available)), func(c chunk) bool { return c.upload != u.manifest.upload })
	_ = u.store.inParallel(ctx, len(own), 0, func(ctx context.Context, i int, _ []byte) error {
		return u.store.bucket.Delete(ctx, own[i].object(u.manifest.space.name))
	})
}

// chunk returns where data is stored, having put it there if need be.
func (u *upload) chunk(ctx context.Context, data []byte) (chunk, error) {
	if bytes.Equal(data, zeros[:len(data)]) {
		return chunk{}, nil
	}
	c, fresh := u.assign(sha256.Sum256(data))
	if !fresh {
		return c, nil
	}
	return c, putChunk(ctx, u.batch, u.manifest.space, c, data, u.cost)
}

func (u *upload) assign(digest hash) (c chunk, fresh bool) {
	own := u.manifest.space.contentOf(digest)
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, name := range []content{Templates().contentOf(digest), own} {
		if c, found := u.available[name]; found {
			return c, false
		}
	}
	c = chunk{own, u.manifest.upload}
	u.available[own] = c
	return c, true
}

// inheritance returns a look-up of the parent's chunk at the positions where file is
// proven to hold the same.
func inheritance(parent Local, which int, file *os.File, l layout, chunkSize int64) func(position int) (chunk, bool) {
	nothing := func(int) (chunk, bool) { return chunk{}, false }
	original := parent.Files.all()[which]
	if parent.Manifest == nil || original == nil || parent.Manifest.chunkSize != chunkSize {
		return nothing
	}
	was := parent.Manifest.files[which]
	if !hasSize(original, was.size) {
		return nothing
	}
	common := layout{size: min(was.size, l.size)}
	changed := touched(extents.Changed(original, file, common.size), common.positions(chunkSize), chunkSize)
	return func(position int) (chunk, bool) {
		if position >= len(changed) || changed[position] || was.span(position, chunkSize) != l.span(position, chunkSize) {
			return chunk{}, false
		}
		return was.at(position), true
	}
}

// touched marks the positions that any of the ranges overlaps.
func touched(ranges iter.Seq[extents.Range], positions int, chunkSize int64) []bool {
	marks := make([]bool, positions)
	for span := range ranges {
		for position := span.Start / chunkSize; position*chunkSize < span.End; position++ {
			marks[position] = true
		}
	}
	return marks
}

func readSpan(file *os.File, span extents.Range, buffer []byte, cost *meter) ([]byte, error) {
	n, err := file.ReadAt(buffer[:span.End-span.Start], span.Start)
	cost.read.Add(int64(n))
	return buffer[:n], err
}
