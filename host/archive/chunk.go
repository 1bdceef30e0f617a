package archive

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

const (
	chunksFolder = "chunks"
	chunkVersion = 1
	minChunkSize = 4 << 10
	maxChunkSize = 1 << 20
	// chunkOverhead is more than framing and sealing add to incompressible content.
	chunkOverhead = 1 << 10
)

type (
	hash     [sha256.Size]byte
	uploadID [12]byte
)

func newUploadID() (id uploadID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

// content identifies a chunk's bytes, wherever they are stored.
type content struct {
	hash   hash
	shared bool // in the templates' space, so the hash is not keyed
}

// A chunk is one stored copy of some content. The zero chunk stands for zeros.
type chunk struct {
	content
	upload uploadID
}

func (c chunk) zero() bool { return c == chunk{} }

// home is the space that holds a chunk which a snapshot in user refers to.
func (c content) home(user Space) Space {
	if c.shared {
		return Templates()
	}
	return user
}

func (c content) matches(user Space, data []byte) bool {
	return c.home(user).contentOf(sha256.Sum256(data)) == c
}

func (c chunk) object(home string) string {
	return fmt.Sprintf("%s/%s/%x/%x.%x", chunksFolder, home, c.hash[:1], c.hash[:], c.upload[:])
}

func parseChunkObject(object string) (c chunk, home string, ok bool) {
	parts := strings.Split(object, "/")
	if len(parts) != 4 {
		return c, "", false
	}
	raw, _ := hex.DecodeString(strings.Replace(parts[3], ".", "", 1)) // a bad name fails the comparison below
	fields := reader{rest: raw}
	home = parts[1]
	c = chunk{content{fields.hash(), home == TemplatesName}, fields.upload()}
	return c, home, c.object(home) == object
}

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(maxChunkSize)))
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxChunkSize)))
	})
)

func putChunk(ctx context.Context, batch bucket.Batch, space Space, c chunk, data []byte, cost *meter) error {
	object, version := c.object(space.name), []byte{chunkVersion}
	stored := slices.Concat(version, space.seal(object, compressor().EncodeAll(data, nil), version))
	cost.transferred.Add(int64(len(stored)))
	return batch.Put(ctx, object, stored)
}

// getChunk fills into, which is of the chunk's length, with its verified content.
func (s *Store) getChunk(ctx context.Context, user Space, c chunk, into []byte, cost *meter) error {
	home := c.home(user)
	object := c.object(home.name)
	stored, err := s.bucket.Get(ctx, object, len(into)+chunkOverhead)
	if errors.Is(err, bucket.ErrNotFound) {
		return &ObjectError{Object: object, Cause: ErrMissingChunk}
	}
	if err != nil {
		return err
	}
	cost.transferred.Add(int64(len(stored)))
	// The manifest's version vouched for its chunks', so another one here is damage.
	if len(stored) == 0 || stored[0] != chunkVersion {
		return &ObjectError{object, ErrDamagedChunk, "it does not start as a chunk does"}
	}
	frame, err := home.unseal(object, stored[1:], stored[:1])
	if err != nil {
		return &ObjectError{object, ErrDamagedChunk, "it fails authentication"}
	}
	data, err := decompressor().DecodeAll(frame, into[:0])
	if err != nil {
		return &ObjectError{object, ErrDamagedChunk, err.Error()}
	}
	if len(data) != len(into) || !c.matches(user, data) {
		return &ObjectError{object, ErrDamagedChunk, "its content does not match its name"}
	}
	copy(into, data)
	return nil
}
