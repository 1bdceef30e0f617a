package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unique"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

const (
	// noticeLifetime need only outlast one reading of every manifest.
	noticeLifetime = 6 * time.Hour
	// noticeCapacity bounds what a Save must read while a collection runs.
	noticeCapacity = 1 << 18
)

// garbage maps chunks that nothing is known to refer to, to their spaces.
type garbage map[chunk]string

// Collect removes the chunks that nothing refers to, and returns how many. Chunks
// from the same upload as one that a Save in flight may borrow wait for a later call.
//
// A manifest that it cannot read might refer to any chunk of its project or of the
// templates. It spares those, collects the rest, and reports the manifest.
func (s *Store) Collect(ctx context.Context) (removed int, err error) {
	c := collection{Store: s, unreadable: map[string]error{}}
	if err = c.run(ctx); err == nil {
		err = errors.Join(slices.Collect(maps.Values(c.unreadable))...)
	}
	if err != nil {
		err = fmt.Errorf("collect chunks: %w", err)
	}
	return int(c.removed.Load()), err
}

type collection struct {
	*Store
	unreadable map[string]error // by manifest
	removed    atomic.Int64
}

func (c *collection) run(ctx context.Context) error {
	if err := errors.Join(c.deleteExpired(ctx, claimRecord), c.deleteExpired(ctx, noticeRecord)); err != nil {
		return err
	}
	candidates := garbage{}
	err := c.bucket.List(ctx, chunksFolder, func(object string) error {
		if found, home, ok := parseChunkObject(object); ok {
			candidates[found] = unique.Make(home).Value() // or each would keep its whole name alive
		}
		if len(candidates) < c.roundSize {
			return nil
		}
		// Each round reads the manifests again, which is the price of bounded memory.
		defer clear(candidates)
		return c.round(ctx, candidates)
	})
	if err != nil {
		return err
	}
	return c.round(ctx, candidates)
}

// round removes those of the candidates that nothing refers to.
func (c *collection) round(ctx context.Context, candidates garbage) error {
	if err := c.spareUsed(ctx, candidates); err != nil {
		return err
	}
	rest, size := slices.SortedFunc(maps.Keys(candidates), compareChunks), noticeCapacity
	for len(rest) > 0 {
		size = min(size, len(rest))
		doomed, err := c.condemn(ctx, rest[:size], candidates)
		if full(err) && size > 1 {
			size /= 2 // a short notice may fit, and what it frees makes room for the next
			continue
		}
		if err == nil {
			err = c.remove(ctx, doomed, candidates)
		}
		if err != nil {
			return err
		}
		rest, size = rest[size:], noticeCapacity
	}
	return nil
}

func (c *collection) remove(ctx context.Context, doomed []chunk, candidates garbage) error {
	return c.inParallel(ctx, len(doomed), 0, func(ctx context.Context, i int, _ []byte) error {
		err := c.bucket.Delete(ctx, doomed[i].object(candidates[doomed[i]]))
		if err == nil {
			c.removed.Add(1)
		}
		return err
	})
}

// condemn returns those of a sorted batch to which nothing will ever refer.
func (c *collection) condemn(ctx context.Context, batch []chunk, candidates garbage) ([]chunk, error) {
	var names writer
	names.chunks(batch)
	notice := announcementObject(noticeRecord, c.now().Add(noticeLifetime))
	defer c.withdraw(ctx, notice)
	if err := c.bucket.Put(ctx, notice, noticeRecord.wrap(names)); err != nil {
		return nil, err
	}
	if err := c.spareUsed(ctx, candidates); err != nil {
		return nil, err
	}
	if err := c.checkStanding(ctx, notice); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(batch, func(named chunk) bool { return candidates[named] == "" }), nil
}

// spareUsed reads claims before manifests, since a Save moves from one to the other.
func (c *collection) spareUsed(ctx context.Context, candidates garbage) error {
	claimed, err := c.readClaims(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(candidates, func(found chunk, _ string) bool { return claimed[found.upload] })
	return c.bucket.List(ctx, manifestRecord.folder, func(object string) error {
		data, err := c.bucket.Get(ctx, object, maxRecordSize)
		if errors.Is(err, bucket.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		outside, err := parseEnvelope(object, data)
		if err != nil {
			c.unreadable[object] = err
			space := strings.Split(object, "/")[1]
			maps.DeleteFunc(candidates, func(found chunk, home string) bool { return found.shared || home == space })
		}
		for _, used := range outside.chunks {
			delete(candidates, used)
		}
		return nil
	})
}
