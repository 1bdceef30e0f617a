package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxDecodings is more layers of escaping than any chain of servers undoes.
const maxDecodings = 4

// Request is a method and a path, in each way that an origin might read them.
// The gateway forwards the path as it came, so an allow must hold for every
// reading, and a deny holds if it does for any.
type Request struct {
	method string
	// literal decodes only what no server treats specially. loose decodes all, as
	// often as it can, and drops ";parameters" and repeated slashes.
	literal, loose string
	// evasive is set for dot segments and the like, whose meaning depends on the
	// order of an origin's steps. No client needs them.
	evasive bool
}

// NewRequest takes the path as it is on the wire, without its query.
func NewRequest(method, escapedPath string) Request {
	r := Request{method: method, literal: unescape(escapedPath, plainByte)}
	decoded := escapedPath
	for range maxDecodings {
		decoded = unescape(decoded, anyByte)
	}
	r.evasive = !strings.HasPrefix(decoded, "/") || decoded != unescape(decoded, anyByte) || strings.ContainsFunc(decoded, unicode.IsControl)
	var segments []string
	decoded = strings.ReplaceAll(decoded, `\`, "/")
	for segment := range strings.SplitSeq(decoded, "/") {
		segment, _, _ = strings.Cut(segment, ";")
		if bare := strings.TrimSpace(segment); bare == "." || bare == ".." {
			r.evasive = true
		}
		if segment != "" {
			segments = append(segments, segment)
		}
	}
	r.loose = "/" + strings.Join(segments, "/")
	if len(segments) > 0 && strings.HasSuffix(decoded, "/") {
		r.loose += "/"
	}
	return r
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

// pattern is a path in which * stands for any text, split at those stars.
type pattern struct{ literal, loose, folded []string }

func parsePattern(text string) (pattern, error) {
	if !strings.HasPrefix(text, "/") {
		return pattern{}, fmt.Errorf("a path starts with a slash: write %q", "/"+text)
	}
	if before, _, found := strings.Cut(strings.ReplaceAll(text, "#", "?"), "?"); found {
		return pattern{}, fmt.Errorf("a rule cannot match a query or a fragment: write %q", before)
	}
	r := NewRequest("", text)
	if r.evasive || len(text) > maxPatternBytes || strings.Contains(strings.ToUpper(text), "%2A") {
		return pattern{}, errors.New("a path has at most 1024 bytes, and no dot segments, control characters or escaped stars")
	}
	return pattern{
		literal: strings.Split(r.literal, "*"), loose: strings.Split(r.loose, "*"),
		folded: strings.Split(strings.ToLower(r.loose), "*"),
	}, nil
}

func (p pattern) surelyMatches(r Request) bool {
	return !r.evasive && glob(p.literal, r.literal) && glob(p.loose, r.loose)
}

// mayMatch also ignores case and a last slash, and takes in all beneath the pattern.
func (p pattern) mayMatch(r Request) bool {
	beneath := append(slices.Clone(p.folded), "")
	if last := &beneath[len(beneath)-2]; !strings.HasSuffix(*last, "/") {
		*last += "/"
	}
	path := strings.TrimSuffix(strings.ToLower(r.loose), "/") + "/"
	return r.evasive || glob(p.literal, r.literal) || glob(p.folded, path) || glob(beneath, path)
}

func glob(parts []string, text string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	if !ok || len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}
