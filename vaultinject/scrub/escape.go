package scrub

import (
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var alphanumeric = func() (is [256]bool) {
	for c := range is {
		is[c] = '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	}
	return is
}()

// escaper imitates one URL or JSON encoder.
type escaper struct {
	// What each byte becomes, or "" if it is left alone.
	bytes [256]string
	// Whether a character beyond ASCII is written as \uXXXX. Nil for URLs.
	asUnicode func(rune) bool
	upperHex  bool
}

// urlEscaper writes all but letters, digits and keep as %xx.
func urlEscaper(keep string, spaceAsPlus bool) *escaper {
	e := new(escaper)
	for c := range e.bytes {
		if !alphanumeric[c] && strings.IndexByte(keep, byte(c)) < 0 {
			e.bytes[c] = fmt.Sprintf("%%%02x", c)
		}
	}
	if spaceAsPlus {
		e.bytes[' '] = "+"
	}
	return e
}

// jsonEscaper escapes what JSON requires, and the characters named.
func jsonEscaper(backslashed, asUnicode string, asciiOnly bool) *escaper {
	e := &escaper{asUnicode: func(r rune) bool { return asciiOnly || strings.ContainsRune(asUnicode, r) }}
	for c := range ' ' {
		e.bytes[c] = fmt.Sprintf(`\u%04x`, c)
	}
	e.bytes['\b'], e.bytes['\f'], e.bytes['\n'], e.bytes['\r'], e.bytes['\t'] = `\b`, `\f`, `\n`, `\r`, `\t`
	for _, c := range `"\` + backslashed {
		e.bytes[c] = `\` + string(c)
	}
	for _, c := range asUnicode {
		if c < utf8.RuneSelf {
			e.bytes[c] = fmt.Sprintf(`\u%04x`, c)
		}
	}
	return e
}

// upperCase returns e with its hexadecimal digits in upper case.
func upperCase(e *escaper) *escaper {
	upper := *e
	upper.upperHex = true
	for c, escaped := range e.bytes {
		for _, lead := range []string{"%", `\u`} {
			if digits, ok := strings.CutPrefix(escaped, lead); ok {
				upper.bytes[c] = lead + strings.ToUpper(digits)
			}
		}
	}
	return &upper
}

func bothCases(e *escaper) []*escaper { return []*escaper{e, upperCase(e)} }

func (e *escaper) escape(text string) string {
	var out strings.Builder
	out.Grow(len(text) + len(text)/4)
	copied := 0
	for i := 0; i < len(text); i++ {
		escaped, size := e.bytes[text[i]], 1
		if text[i] >= utf8.RuneSelf && e.asUnicode != nil {
			escaped, size = e.escapeRune(text[i:])
		}
		if escaped != "" {
			out.WriteString(text[copied:i])
			out.WriteString(escaped)
			copied = i + size
		}
		i += size - 1
	}
	out.WriteString(text[copied:])
	return out.String()
}

func (e *escaper) escapeRune(text string) (escaped string, size int) {
	r, size := utf8.DecodeRuneInString(text)
	if invalid := size == 1; !invalid && !e.asUnicode(r) {
		return "", size
	}
	format := `\u%04x`
	if e.upperHex {
		format = `\u%04X`
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		escaped += fmt.Sprintf(format, unit)
	}
	return escaped, size
}
