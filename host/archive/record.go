package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

const (
	recordVersion    = 1
	recordHeaderSize = 6
	// maxRecordSize holds three full files whose every chunk came from another upload.
	maxRecordSize = 192 << 20
)

// A recordKind is a kind of object other than a chunk.
type recordKind struct {
	folder, magic string
	damaged       error
}

var (
	manifestRecord = recordKind{"manifests", "YRTM", ErrDamagedManifest}
	claimRecord    = recordKind{"claims", "YRTC", errDamagedAnnouncement}
	noticeRecord   = recordKind{"notices", "YRTN", errDamagedAnnouncement}
)

func (k recordKind) wrap(payload []byte) []byte {
	data := append(binary.BigEndian.AppendUint16([]byte(k.magic), recordVersion), payload...)
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

// unwrap checks the sum first, so that damage never passes for a later version.
func (k recordKind) unwrap(object string, data []byte) ([]byte, error) {
	end := len(data) - sha256.Size
	if end < recordHeaderSize || !bytes.HasPrefix(data, []byte(k.magic)) || sha256.Sum256(data[:end]) != hash(data[end:]) {
		return nil, &ObjectError{object, k.damaged, "its checksum is wrong"}
	}
	if version := binary.BigEndian.Uint16(data[len(k.magic):]); version != recordVersion {
		return nil, &ObjectError{object, ErrUnknownVersion, fmt.Sprintf("it is of version %d, and this build reads %d", version, recordVersion)}
	}
	return data[recordHeaderSize:end], nil
}

type writer []byte

func (w *writer) raw(data []byte) { *w = append(*w, data...) }
func (w *writer) number(n int)    { *w = binary.BigEndian.AppendUint32(*w, uint32(n)) }
func (w *writer) size(n int64)    { *w = binary.BigEndian.AppendUint64(*w, uint64(n)) }

func (w *writer) text(data []byte) {
	w.number(len(data))
	w.raw(data)
}

func (w *writer) flag(set bool) {
	if set {
		*w = append(*w, 1)
	} else {
		*w = append(*w, 0)
	}
}

// A reader yields zeros once it has failed, so that it need only be checked at the end.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) require(ok bool) bool {
	r.failed = r.failed || !ok
	return !r.failed
}

func (r *reader) raw(n int) []byte {
	if !r.require(n <= len(r.rest)) {
		return make([]byte, n)
	}
	data := r.rest[:n:n]
	r.rest = r.rest[n:]
	return data
}

func (r *reader) number() int      { return int(binary.BigEndian.Uint32(r.raw(4))) }
func (r *reader) size() int64      { return int64(binary.BigEndian.Uint64(r.raw(8))) }
func (r *reader) hash() hash       { return hash(r.raw(len(hash{}))) }
func (r *reader) upload() uploadID { return uploadID(r.raw(len(uploadID{}))) }
func (r *reader) text() []byte     { return r.raw(r.count(1)) }
func (r *reader) finished() bool   { return r.require(len(r.rest) == 0) }

func (r *reader) flag() bool {
	value := r.raw(1)[0]
	return r.require(value <= 1) && value == 1
}

// count reads a list's length, which cannot be more than the input has room for.
func (r *reader) count(itemSize int) int {
	if n := r.number(); r.require(n <= len(r.rest)/itemSize) {
		return n
	}
	return 0
}
