package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

const (
	// MaxFileSize bounds each of a snapshot's files. The largest root disk has 256 GiB and a tail.
	MaxFileSize = 257 << 30
	// MaxMetadata bounds a snapshot's metadata.
	MaxMetadata = 64 << 10

	defaultChunkSize = 256 << 10
	defaultWorkers   = 8
	defaultRoundSize = 1 << 20
)

// A Store saves and loads snapshots. It keeps no state outside its bucket, so any
// number of goroutines and hosts may use one bucket at once.
type Store struct {
	bucket    bucket.Bucket
	chunkSize int64
	workers   int // for each call
	roundSize int // how many chunks a collection weighs at once
	now       func() time.Time
}

// New returns a Store in a bucket that only Stores write to.
func New(b bucket.Bucket) *Store {
	return &Store{bucket: b, chunkSize: defaultChunkSize, workers: defaultWorkers, roundSize: defaultRoundSize, now: time.Now}
}

// Files are a snapshot's open files, which stay the caller's. Any may be nil.
type Files struct{ Memory, State, Disk *os.File }

const fileCount = 3

var fileNames = [fileCount]string{"memory", "state", "disk"}

func (f Files) all() [fileCount]*os.File { return [...]*os.File{f.Memory, f.State, f.Disk} }

// Local is a stored snapshot and what this host has of it. The files must not have
// been written to since they were saved or loaded, and must be the very ones that
// this manifest was saved from or loaded into.
type Local struct {
	Manifest *Manifest
	Files    Files
}

// hasSize is the one check of a Local's file that costs nothing. A nil file fails it.
func hasSize(file *os.File, size int64) bool {
	info, err := file.Stat()
	return err == nil && info.Size() == size
}

// Cost is the bytes of chunks that a Save or Load moved.
type Cost struct {
	Read        int64 // from local files
	Transferred int64 // to or from the bucket
}

type meter struct{ read, transferred atomic.Int64 }

func (m *meter) cost() Cost { return Cost{m.read.Load(), m.transferred.Load()} }

// Open reads and authenticates a snapshot's manifest.
func (s *Store) Open(ctx context.Context, space Space, id string) (*Manifest, error) {
	object, err := manifestObject(space.name, id)
	if err != nil {
		return nil, err
	}
	data, err := s.bucket.Get(ctx, object, maxRecordSize)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, &ObjectError{Object: object, Cause: ErrMissingManifest}
	}
	if err != nil {
		return nil, fmt.Errorf("open snapshot %s: %w", id, err)
	}
	return ParseManifest(space, id, data)
}

// Delete removes a snapshot from the space of that name, if it is there, and leaves
// its chunks to Collect. Snapshots that share those chunks are unharmed.
//
// The id may be saved again. But a Delete that overlaps that Save, or one that failed
// and lands late, may remove the new snapshot, so reuse only the id of something that
// can be saved once more, as a template can.
func (s *Store) Delete(ctx context.Context, space, id string) error {
	object, err := manifestObject(space, id)
	if err != nil {
		return err
	}
	if err := s.bucket.Delete(ctx, object); err != nil {
		return fmt.Errorf("delete snapshot %s: %w", id, err)
	}
	return nil
}

// inParallel calls work for each number below count, until one fails. Each worker
// has a buffer of its own.
func (s *Store) inParallel(ctx context.Context, count int, bufferSize int64, work func(ctx context.Context, i int, buffer []byte) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(s.workers, count) {
		group.Go(func() error {
			buffer := make([]byte, bufferSize)
			for ctx.Err() == nil {
				i := int(taken.Add(1)) - 1
				if i >= count {
					return nil
				}
				if err := work(ctx, i, buffer); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
