package api

import (
	"bytes"
	"io"
	"strconv"
	"unicode/utf8"
)

// outputDecoder keeps its buffer from one event to the next.
type outputDecoder struct{ text []byte }

// pass writes the bytes of an Output event to w, which may be nil.
func (d *outputDecoder) pass(data []byte, w io.Writer) error {
	if w == nil {
		return nil
	}
	write := func(output []byte) error {
		if _, err := w.Write(output); err != nil {
			return final{err}
		}
		return nil
	}
	var plain bool
	if d.text, plain = appendText(d.text[:0], data); plain {
		return write(d.text)
	}
	return with(data, func(output Output) error { return write(output.Bytes()) })
}

// appendText decodes an Output that has only text, and reports false for any other JSON.
// encoding/json would be most of what a client spends on a long stream.
func appendText(text, data []byte) ([]byte, bool) {
	data, begins := bytes.CutPrefix(data, []byte(`{"text":"`))
	data, ends := bytes.CutSuffix(data, []byte(`"}`))
	if !begins || !ends {
		return text, false
	}
	for {
		run, rest, escaped := bytes.Cut(data, []byte{'\\'})
		if bytes.IndexByte(run, '"') >= 0 {
			return text, false
		}
		if text = append(text, run...); !escaped {
			return text, true
		}
		if len(rest) > 0 && unescaped[rest[0]] != 0 {
			text, data = append(text, unescaped[rest[0]]), rest[1:]
			continue
		}
		if len(rest) < 5 || rest[0] != 'u' {
			return text, false
		}
		code, err := strconv.ParseUint(string(rest[1:5]), 16, 16)
		if err != nil || !utf8.ValidRune(rune(code)) {
			return text, false
		}
		text, data = utf8.AppendRune(text, rune(code)), rest[5:]
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}
