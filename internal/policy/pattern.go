package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// pattern is a path in which * stands for any text. Each of its forms is split at those stars.
type pattern struct {
	// readings are as in Request. wide ignore case, and take in all that is beneath.
	readings, wide [][]string
}

func parsePattern(text string) (p pattern, err error) {
	switch path := before(text, "?#"); {
	case !strings.HasPrefix(text, "/") && strings.ContainsAny(text, ":@"):
		return p, errors.New(`a path starts with a slash, and leaves out the scheme and the host, as in "/v1/*"`)
	case path != text:
		return p, fmt.Errorf("a rule cannot match a query or a fragment: write %.300q", "/"+strings.TrimPrefix(path, "/"))
	case !strings.HasPrefix(text, "/"):
		return p, fmt.Errorf("a path starts with a slash: write %.300q", "/"+text)
	case len(text) > maxPatternBytes:
		return p, fmt.Errorf("a path has at most %d bytes", maxPatternBytes)
	}
	r := NewRequest("", text)
	if r.evasive {
		return p, errors.New("a path has no dot segments, control characters or many layers of escapes")
	}
	for _, reading := range r.readings {
		// Servers drop what follows these, so "/*;x" would be read as "/*".
		if strings.ContainsAny(reading, ";?#") || strings.Count(reading, "*") != strings.Count(text, "*") {
			return pattern{}, errors.New(`a path cannot hold ";", or an escaped "?", "#" or "*"; write * in its place`)
		}
		// A request's folded forms end in a slash, which a last star can take or leave.
		stem := strings.TrimSuffix(fold(reading), "/")
		p.readings = append(p.readings, strings.Split(reading, "*"))
		p.wide = append(p.wide, strings.Split(stem, "*"), strings.Split(stem+"/*", "*"))
	}
	return p, nil
}

func (p pattern) surelyMatches(r Request) bool {
	return len(r.readings) > 0 && glob(p.readings[0], r.readings[0]) &&
		!slices.ContainsFunc(r.readings[1:], func(path string) bool { return !globAny(p.readings, path) })
}

// mayMatch also ignores case and a last slash, and takes in all beneath the pattern.
func (p pattern) mayMatch(r Request) bool {
	return r.evasive || slices.ContainsFunc(r.folded, func(path string) bool { return globAny(p.wide, path) })
}

func globAny(forms [][]string, text string) bool {
	return slices.ContainsFunc(forms, func(parts []string) bool { return glob(parts, text) })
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
