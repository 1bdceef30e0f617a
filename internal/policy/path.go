package policy

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A path that is longer, or can be read in more ways, than these allow is not judged.
const (
	maxPathBytes    = 8 << 10
	maxReadings     = 64
	maxReadingBytes = 128 << 10
)

// steps are what servers do to a path. A chain of them may take any, in any order.
var steps = []func(string) string{
	func(path string) string { return unescape(path, anyByte) },
	func(path string) string { return strings.ReplaceAll(path, `\`, "/") },
	// A proxy that passes on a decoded path turns "%3F" into the start of a query.
	func(path string) string { return before(path, "?#") },
	func(path string) string {
		return eachSegment(path, func(segment string) string { return before(segment, ";") })
	},
	func(path string) string { return eachSegment(path, strings.TrimSpace) },
	func(path string) string {
		for strings.Contains(path, "//") {
			path = strings.ReplaceAll(path, "//", "/")
		}
		return path
	},
}

// Request is a method and a path, in each way that an origin might read them.
// The gateway forwards the path as it came, so an allow must hold for every
// reading, and a deny holds if it does for any.
type Request struct {
	method string
	// readings starts with the path as it came. In each, the escapes that no server
	// treats specially are decoded. folded is the same without case, and ending in a slash.
	readings, folded []string
	// evasive is set for dot segments and the like, which can lead anywhere. No client needs them.
	evasive bool
	size    int
}

// NewRequest takes the path as it is on the wire, without its query.
func NewRequest(method, escapedPath string) Request {
	r, found, size := Request{method: method}, []string{escapedPath}, 0
	for i := 0; i < len(found); i++ {
		path := found[i]
		if size += len(path); len(path) > maxPathBytes || len(found) > maxReadings || size > maxReadingBytes || wanders(path) {
			return Request{method: method, evasive: true, size: size}
		}
		for _, step := range steps {
			if next := step(path); !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
		if path = unescape(path, plainByte); !slices.Contains(r.readings, path) {
			r.readings, r.folded = append(r.readings, path), append(r.folded, strings.TrimSuffix(fold(path), "/")+"/")
		}
	}
	r.size = size
	return r
}

// Size is the bytes of all the path's readings, which the cost of judging it grows with.
func (r Request) Size() int { return r.size }

func wanders(path string) bool {
	return !strings.HasPrefix(path, "/") || strings.ContainsFunc(path, unicode.IsControl) ||
		strings.Contains(path+"/", "/./") || strings.Contains(path+"/", "/../")
}

// fold goes through upper case, where "ſ" and "ı" meet "s" and "i".
func fold(text string) string { return strings.ToLower(strings.ToUpper(text)) }

func before(text, marks string) string {
	if i := strings.IndexAny(text, marks); i >= 0 {
		return text[:i]
	}
	return text
}

func eachSegment(path string, change func(string) string) string {
	var out strings.Builder
	out.Grow(len(path))
	for segment := range strings.SplitSeq(path[1:], "/") {
		out.WriteByte('/')
		out.WriteString(change(segment))
	}
	return out.String()
}

func anyByte(byte) bool { return true }

func plainByte(b byte) bool { return !strings.ContainsRune(`/\;%?#`, rune(b)) }

// unescape leaves malformed escapes alone, and spells those that it keeps in upper case.
func unescape(text string, wanted func(byte) bool) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if b, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				if wanted(byte(b)) {
					out.WriteByte(byte(b))
				} else {
					out.WriteString(strings.ToUpper(text[i : i+3]))
				}
				i += 2
				continue
			}
		}
		out.WriteByte(text[i])
	}
	return out.String()
}
