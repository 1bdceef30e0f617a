package scrub

import (
	"encoding/binary"
	"errors"
	"math"
)

// The layout of a frame's first two bytes, from RFC 6455, section 5.2.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	maskedBit    = 0x80

	opContinuation = 0x0
	opBinary       = 0x2
	opClose        = 0x8
	opPong         = 0xa

	maxShortLength = 125
	lengthIn16Bits = 126
	lengthIn64Bits = 127
)

var (
	errFrameExtension = errors.New("cannot scrub a WebSocket frame that uses an extension")
	errMalformedFrame = errors.New("malformed WebSocket frame")
)

// frameHeader begins a frame that a server sends.
type frameHeader struct {
	final  bool
	opcode byte
	length uint64
}

func (h frameHeader) isControl() bool { return h.opcode >= opClose }

// parseFrameHeader reports false until raw holds a whole header.
func parseFrameHeader(raw []byte) (h frameHeader, complete bool, err error) {
	if raw[0]&reservedBits != 0 {
		return h, false, errFrameExtension
	}
	if len(raw) < 2 {
		return h, false, nil
	}
	h = frameHeader{final: raw[0]&finalBit != 0, opcode: raw[0] & opcodeBits}
	switch length := raw[1]; {
	case length&maskedBit != 0:
		return h, false, errMalformedFrame
	case length <= maxShortLength:
		h.length = uint64(length)
	case length == lengthIn16Bits && len(raw) == 4:
		h.length = uint64(binary.BigEndian.Uint16(raw[2:]))
	case length == lengthIn64Bits && len(raw) == 10:
		h.length = binary.BigEndian.Uint64(raw[2:])
	default:
		return h, false, nil
	}
	validData := h.opcode <= opBinary && h.length <= math.MaxInt64
	validControl := h.isControl() && h.opcode <= opPong && h.final && h.length <= maxShortLength
	if !validData && !validControl {
		return h, false, errMalformedFrame
	}
	return h, true, nil
}

func (h frameHeader) appendTo(dst []byte) []byte {
	first := h.opcode
	if h.final {
		first |= finalBit
	}
	switch {
	case h.length <= maxShortLength:
		return append(dst, first, byte(h.length))
	case h.length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, first, lengthIn16Bits), uint16(h.length))
	default:
		return binary.BigEndian.AppendUint64(append(dst, first, lengthIn64Bits), h.length)
	}
}
