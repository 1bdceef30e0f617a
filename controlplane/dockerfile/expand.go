package dockerfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// BuildKit trusts whoever wrote the Dockerfile, and a few lines can cost it gigabytes or hours.
const (
	// maxWork is roughly in bytes that are copied.
	maxWork      = 16 << 20
	maxVariables = 1000
	maxBraces    = 1000
)

var (
	reference   = regexp.MustCompile(`\$\{?(\p{Nd}+|[\pL\p{Nd}_]+|[^${])`)
	replacement = regexp.MustCompile(`\$\{[^{}/:+?#%-]*/|\$\{[:+?#%-]/`)
	trimming    = regexp.MustCompile(`\$\{[^{}]*[#%]`)

	errTooLarge = errors.New("the Dockerfile's variables expand to more than a build may use")
	errTooMany  = fmt.Errorf("there are more than %d variables", maxVariables)
)

// variables implements shell.EnvGetter.
type variables map[string]string

func (v variables) Get(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

func (v variables) Keys() []string { return slices.Collect(maps.Keys(v)) }

func (p *planner) expand(word string, known variables) (string, error) {
	return p.expandWith(shell.NewLex(p.escape), word, known)
}

// expandWith reckons the cost beforehand.
func (p *planner) expandWith(lexer *shell.Lex, word string, known variables) (string, error) {
	if replacement.MatchString(word) {
		return "", errors.New("${NAME/OLD/NEW} is not supported; do it in a RUN")
	}
	// The regular expression passes over $$.
	size := len(word) + strings.Count(word, "$")*len(known["$"])
	for _, match := range reference.FindAllStringSubmatch(word, -1) {
		size += len(known[match[1]])
	}
	// Each level of nesting copies what is within it, and a pattern is tried at each byte.
	work := size + size*strings.Count(word, "${")/16
	if trimming.MatchString(word) {
		work += size * size / 16
	}
	if err := p.spend(work); err != nil {
		return "", err
	}
	expanded, _, err := lexer.ProcessWord(word, known)
	return expanded, err
}

func (p *planner) spend(work int) error {
	if p.work += work; p.work > maxWork {
		return errTooLarge
	}
	return nil
}
