package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/yurt-sandbox/yurt/host/archive/extents"
)

// LoadOptions spare a Load some work.
type LoadOptions struct {
	// Near, if any, is of the same space or a template. The chunks that it has in the
	// same places are reflinked or copied from its files, and fetched only if they
	// turn out to be damaged there.
	Near Local
	// TrustNear skips reading what was reflinked, so that the cost follows only what
	// differs. Damage to Near's files then goes unnoticed.
	TrustNear bool
}

// Load replaces the content of each file that is not nil with the snapshot's, and
// syncs it. After an error the files hold nothing of use.
func (s *Store) Load(ctx context.Context, m *Manifest, into Files, options LoadOptions) (Cost, error) {
	var cost meter
	if err := checkLoad(m, into, options.Near); err != nil {
		return Cost{}, fmt.Errorf("load snapshot %s: %w", m.id, err)
	}
	for i, target := range into.all() {
		if target == nil {
			continue
		}
		err := s.loadFile(ctx, m, i, target, options, &cost)
		if errors.Is(err, ErrMissingChunk) {
			// Of two Saves of one id the later stays, and the other's chunks are collected.
			switch stored, openErr := s.Open(ctx, m.space, m.id); {
			case openErr == nil && stored.upload != m.upload && stored.sameFiles(m):
				m = stored
				err = s.loadFile(ctx, m, i, target, options, &cost)
			case openErr != nil && !unusable(openErr):
				err = openErr // the snapshot may be whole, and must not pass for lost
			}
		}
		if err != nil {
			return cost.cost(), fmt.Errorf("load snapshot %s: %s: %w", m.id, fileNames[i], err)
		}
	}
	return cost.cost(), nil
}

func checkLoad(m *Manifest, into Files, near Local) error {
	targets, sources := into.all(), near.Files.all()
	for i, target := range targets {
		if target != nil && !m.files[i].present {
			return fmt.Errorf("it has no %s file", fileNames[i])
		}
		for _, other := range slices.Concat(sources[:], targets[:i]) {
			if extents.SameFile(target, other) {
				return errors.New("one file is given twice")
			}
		}
	}
	if near.Manifest != nil {
		return near.Manifest.servesIn(m.space)
	}
	return nil
}

// A whereabouts says how near to hand a chunk is.
type whereabouts uint8

const (
	inBucket whereabouts = iota
	inNearFile
	reflinked
)

func (s *Store) loadFile(ctx context.Context, m *Manifest, which int, target *os.File, options LoadOptions, cost *meter) error {
	l, near := m.files[which], options.Near.Files.all()[which]
	if err := errors.Join(target.Truncate(0), target.Truncate(l.size)); err != nil {
		return err
	}
	found := make([]whereabouts, len(l.chunks))
	if other := options.Near.Manifest; other != nil && hasSize(near, other.files[which].size) && other.chunkSize == m.chunkSize {
		for i, p := range l.chunks {
			if other.files[which].at(p.position).content == p.content {
				found[i] = inNearFile
			}
		}
		reflinkRuns(near, target, l, m.chunkSize, found)
	}
	err := s.inParallel(ctx, len(l.chunks), m.chunkSize, func(ctx context.Context, i int, buffer []byte) error {
		if found[i] == reflinked && options.TrustNear {
			return nil
		}
		p := l.chunks[i]
		span := l.span(p.position, m.chunkSize)
		data, sound := buffer[:span.End-span.Start], false
		if found[i] != inBucket {
			_, err := readSpan(near, span, data, cost)
			sound = err == nil && p.matches(m.space, data)
		}
		if sound && found[i] == reflinked {
			return nil
		}
		if !sound {
			if err := s.getChunk(ctx, m.space, p.chunk, data, cost); err != nil {
				return err
			}
		}
		_, err := target.WriteAt(data, span.Start)
		return err
	})
	if err != nil {
		return err
	}
	return target.Sync()
}

// reflinkRuns shares each run of adjacent chunks in one call. It stops at the first
// refusal: the rest are copied, which meets any real fault again.
func reflinkRuns(near, target *os.File, l layout, chunkSize int64, found []whereabouts) {
	for first := range found {
		if found[first] != inNearFile {
			continue
		}
		last := first
		for last+1 < len(found) && found[last+1] == inNearFile && l.chunks[last+1].position == l.chunks[last].position+1 {
			last++
		}
		run := l.span(l.chunks[first].position, chunkSize)
		run.End = l.span(l.chunks[last].position, chunkSize).End
		if extents.Share(near, target, run) != nil {
			return
		}
		for i := first; i <= last; i++ {
			found[i] = reflinked
		}
	}
}
