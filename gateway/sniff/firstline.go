package sniff

import "bytes"

// FirstLine watches a stream for an HTTP request line. A relay keeps watching, so
// that a request sent slowly does not pass as another protocol.
type FirstLine struct {
	begun, settled bool
	// binary is set by a control byte. No honest request has one, but a lax server might take it.
	binary bool
	recent [len(" HTTP/")]byte
}

// IsRequest takes the stream's next bytes, and reports whether they show it to be HTTP.
func (l *FirstLine) IsRequest(next []byte) bool {
	const del = 0x7f
	for _, b := range next {
		switch {
		case l.settled:
			return false
		case !l.begun && isBlank(b):
		case !l.begun && (b < '!' || b > '~'), l.begun && b == '\n':
			l.settled = true
		default:
			l.begun, l.binary = true, l.binary || b < ' ' && !isBlank(b) || b == del
			copy(l.recent[:], l.recent[1:])
			l.recent[len(l.recent)-1] = b
			if isBlank(l.recent[0]) && bytes.EqualFold(l.recent[1:], []byte("HTTP/")) {
				return true
			}
		}
	}
	return false
}

func isBlank(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }
