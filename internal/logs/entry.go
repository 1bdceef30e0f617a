// Package logs reads the local stack's logs, each in its program's own format, as one.
package logs

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Entry is one thing that a service said. Its text is as hostile as whatever was logged.
type Entry struct {
	Time    time.Time
	Service string
	Level   slog.Level
	// Message has several lines for the likes of a panic.
	Message string
	// Fields are those of a line of JSON, in their order.
	Fields []Field
}

// Field is a name and a value in JSON.
type Field struct {
	Name  string
	Value json.RawMessage
}

// String is for a terminal. Only an entry's first line starts at the margin, so no text can pass for another entry.
func (e Entry) String() string {
	lines := strings.Split(e.Message, "\n")
	for _, field := range e.Fields {
		lines[0] += " " + field.Name + "=" + field.text()
	}
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return fmt.Sprintf("%s %-12s %-5s %s", e.Time.Local().Format(time.DateTime+".000"), e.Service, e.Level, strings.Join(lines, "\n    "))
}

// MarshalJSON keeps the fields apart, since they can have any name.
func (e Entry) MarshalJSON() ([]byte, error) {
	fields := map[string]json.RawMessage{}
	for _, field := range e.Fields {
		fields[field.Name] = field.Value
	}
	return json.Marshal(struct {
		Time    time.Time                  `json:"time"`
		Service string                     `json:"service"`
		Level   string                     `json:"level"`
		Message string                     `json:"message"`
		Fields  map[string]json.RawMessage `json:"fields"`
	}{e.Time.UTC(), e.Service, strings.ToLower(e.Level.String()), e.Message, fields})
}

func (e Entry) mentions(text string) bool {
	for _, field := range e.Fields {
		if strings.Contains(string(field.Value), text) {
			return true
		}
	}
	return strings.Contains(e.Message, text)
}

func (f Field) text() string {
	var text string
	if f.Value[0] != '"' || json.Unmarshal(f.Value, &text) != nil {
		return string(f.Value)
	}
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '"' || r == '=' || !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// escape spells out what a terminal would obey or hide.
func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch character := text[:size]; {
		case r == '\t':
			out.WriteString("    ")
		case unicode.IsPrint(r) && r != utf8.RuneError:
			out.WriteString(character)
		default:
			out.WriteString(strings.Trim(strconv.Quote(character), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
