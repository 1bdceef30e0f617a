package scrub

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
)

const (
	grpcPrefixSize = 5
	// The flags that leave a message readable: Connect's end of stream and
	// gRPC-Web's trailers.
	grpcReadableFlags = 0x02 | 0x80
)

var errUnreadableMessage = errors.New("cannot scrub a compressed or malformed gRPC message")

// hasGRPCFraming is also true of Connect's streams, which borrow it.
func hasGRPCFraming(contentType string) bool {
	contentType = strings.ToLower(contentType)
	if strings.HasPrefix(contentType, "application/grpc-web-text") {
		return false // Its frames are inside base64.
	}
	return strings.HasPrefix(contentType, "application/grpc") || strings.HasPrefix(contentType, "application/connect+")
}

// grpcFilter masks the messages and leaves their prefixes alone.
type grpcFilter struct {
	masker *masker
	prefix []byte
	// Bytes of the current message that are still to come.
	remaining int64
}

func (g *grpcFilter) write(dst, chunk []byte) ([]byte, error) {
	for len(chunk) > 0 {
		if g.remaining > 0 {
			n := min(g.remaining, int64(len(chunk)))
			dst, chunk = g.masker.write(dst, chunk[:n]), chunk[n:]
			if g.remaining -= n; g.remaining == 0 {
				dst = g.masker.flush(dst)
			}
			continue
		}
		g.prefix, chunk = append(g.prefix, chunk[0]), chunk[1:]
		if g.prefix[0]&^grpcReadableFlags != 0 {
			return dst, errUnreadableMessage
		}
		if len(g.prefix) == grpcPrefixSize {
			g.remaining = int64(binary.BigEndian.Uint32(g.prefix[1:]))
			dst, g.prefix = append(dst, g.prefix...), g.prefix[:0]
		}
	}
	return dst, nil
}

func (g *grpcFilter) end(dst []byte) ([]byte, error) {
	if g.remaining > 0 || len(g.prefix) > 0 {
		return dst, io.ErrUnexpectedEOF
	}
	return dst, nil
}
