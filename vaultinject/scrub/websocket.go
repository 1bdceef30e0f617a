package scrub

import "io"

// websocketFilter masks what a server sends.
//
// A message of one frame keeps its header. A fragmented one is cut afresh, as
// RFC 6455 lets an intermediary do: a fragment's tail may have to be held, and a
// ping that follows could not be delivered while that fragment was unfinished.
type websocketFilter struct {
	data, control *masker

	rawHeader []byte
	frame     frameHeader
	// Bytes of the current frame that are still to come.
	remaining uint64
	// Whether a fragmented message is open, and the opcode of its next fragment.
	fragmented bool
	opcode     byte
	// The control frame being collected, or the fragment being cut.
	payload []byte
}

func newWebsocketFilter(needles *needleSet) *websocketFilter {
	return &websocketFilter{data: newMasker(needles), control: newMasker(needles)}
}

func (w *websocketFilter) write(dst, chunk []byte) ([]byte, error) {
	for len(chunk) > 0 {
		if w.remaining == 0 {
			w.rawHeader, chunk = append(w.rawHeader, chunk[0]), chunk[1:]
			frame, complete, err := parseFrameHeader(w.rawHeader)
			if err != nil {
				return dst, err
			}
			if !complete {
				continue
			}
			if dst, err = w.beginFrame(dst, frame); err != nil {
				return dst, err
			}
		}
		n := min(w.remaining, uint64(len(chunk)))
		w.remaining -= n
		dst, chunk = w.writePayload(dst, chunk[:n]), chunk[n:]
	}
	return dst, nil
}

func (w *websocketFilter) beginFrame(dst []byte, frame frameHeader) ([]byte, error) {
	w.frame, w.remaining = frame, frame.length
	w.rawHeader, w.payload = w.rawHeader[:0], w.payload[:0]
	switch {
	case frame.isControl():
	case w.fragmented != (frame.opcode == opContinuation):
		return dst, errMalformedFrame
	case w.fragmented:
	case frame.final:
		dst = frame.appendTo(dst)
	default:
		w.fragmented, w.opcode = true, frame.opcode
	}
	return dst, nil
}

func (w *websocketFilter) writePayload(dst, part []byte) []byte {
	last := w.remaining == 0 && w.frame.final
	switch {
	case w.frame.isControl():
		if w.payload = append(w.payload, part...); last {
			dst = w.control.whole(w.frame.appendTo(dst), w.payload)
		}
	case w.fragmented:
		dst = w.writeFragment(dst, part, last)
	default:
		if dst = w.data.write(dst, part); last {
			dst = w.data.flush(dst)
		}
	}
	return dst
}

func (w *websocketFilter) writeFragment(dst, part []byte, last bool) []byte {
	w.payload = w.data.write(w.payload[:0], part)
	if last {
		w.payload = w.data.flush(w.payload)
	} else if len(w.payload) == 0 {
		return dst
	}
	dst = frameHeader{final: last, opcode: w.opcode, length: uint64(len(w.payload))}.appendTo(dst)
	w.fragmented, w.opcode = !last, opContinuation
	return append(dst, w.payload...)
}

func (w *websocketFilter) end(dst []byte) ([]byte, error) {
	if w.remaining > 0 || len(w.rawHeader) > 0 || w.fragmented {
		return dst, io.ErrUnexpectedEOF
	}
	return dst, nil
}
