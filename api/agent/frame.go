// Package agent is the protocol between the host and the agent inside a guest.
//
// A call is one request frame, answered by any number of stream frames and then
// one final frame. A connection carries one call at a time and is reused. The
// framing is this plain because an emulated guest pays for every instruction,
// and because the host must parse the replies of a guest that may be hostile.
package agent

import (
	"encoding/binary"
	"fmt"
	"io"
)

// Version changes whenever a host and an agent could misunderstand each other.
const Version = 1

// Every guest has the same addresses, so that a snapshot restores anywhere.
const (
	GuestIP    = "100.127.255.2"
	HostIP     = "100.127.255.1"
	PrefixBits = 30
	GuestMAC   = "06:00:64:7f:ff:02"
	HostMAC    = "06:00:64:7f:ff:01"
	Port       = 49900
)

// Kind says what a frame's payload holds.
type Kind byte

// The frame kinds. Output payloads are an 8-byte offset and then the bytes.
const (
	KindRequest Kind = iota + 1
	KindStarted
	KindStdout
	KindStderr
	KindKeepalive
	KindResult
	KindError
	KindFile
)

// Bounds on a frame's payload.
const (
	MaxRequestBytes = 8 << 20
	MaxReplyBytes   = 1 << 20
)

const headerBytes = 5

// Frame is one message as it is on the wire: a kind, a length and a payload.
type Frame []byte

func newFrame(kind Kind, parts ...[]byte) Frame {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	frame := make(Frame, headerBytes, headerBytes+size)
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(size))
	for _, part := range parts {
		frame = append(frame, part...)
	}
	return frame
}

// Kind returns the frame's kind.
func (f Frame) Kind() Kind { return Kind(f[0]) }

// Final reports whether the frame ends its call.
func (f Frame) Final() bool { return f.Kind() == KindResult || f.Kind() == KindError }

func (f Frame) payload() []byte { return f[headerBytes:] }

// ReadFrame reads one frame, refusing a payload over limit before allocating it.
func ReadFrame(r io.Reader, limit int) (Frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	if kind := Kind(header[0]); kind < KindRequest || kind > KindFile {
		return nil, fmt.Errorf("%w: unknown frame kind %d", ErrProtocol, kind)
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > limit {
		return nil, fmt.Errorf("%w: a frame of %d bytes is over the limit of %d", ErrProtocol, size, limit)
	}
	frame := make(Frame, headerBytes+size)
	copy(frame, header[:])
	if _, err := io.ReadFull(r, frame.payload()); err != nil {
		return nil, err
	}
	return frame, nil
}
