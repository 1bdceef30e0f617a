package vaultinject

import (
	"errors"
	"strings"
)

// Placeholders are spelled as E2B's SDKs make them.
const (
	placeholderMark  = "${e2b."
	secretsReference = "secrets."
)

// SecretPlaceholder stands for a named secret in a header's value.
func SecretPlaceholder(name string) string { return placeholderMark + secretsReference + name + "}" }

// headerValue is text with placeholders.
type headerValue struct {
	source Secret
	// secrets has the name that comes between each two literals.
	literals []Secret
	secrets  []string
}

// parseHeaderValue's errors lack a subject, and quote nothing.
func parseHeaderValue(given string) (v headerValue, err error) {
	rest := ""
	if strings.Trim(given, " \t") != "" {
		if rest, err = cleanLine(given); err != nil {
			return v, err
		}
	}
	for v.source = NewSecret(rest); ; {
		literal, after, found := strings.Cut(rest, placeholderMark)
		if v.literals = append(v.literals, NewSecret(literal)); !found {
			return v, nil
		}
		reference, after, closed := strings.Cut(after, "}")
		name, isSecret := strings.CutPrefix(reference, secretsReference)
		switch standard, err := SecretName(name); {
		case strings.HasPrefix(reference, "identity"):
			return v, errors.New("has ${e2b.identity...}, and Yurt does not support workload identity")
		case isSecret && strings.HasPrefix(name, "v2."):
			return v, errors.New("has ${e2b.secrets.v2...}, and Yurt does not support randomized placeholders")
		case !isSecret || !closed || err != nil:
			return v, errors.New("has a malformed placeholder; write ${e2b.secrets.NAME}, where NAME is letters, digits, _ and -")
		default:
			v.secrets, rest = append(v.secrets, standard), after
		}
	}
}

// expand does not look for placeholders in a secret's own value.
func (v headerValue) expand(values []Secret) Secret {
	var text strings.Builder
	for i, value := range values {
		text.WriteString(v.literals[i].Reveal())
		text.WriteString(value.Reveal())
	}
	return NewSecret(text.String() + v.literals[len(values)].Reveal())
}
