package vaultinject

import (
	"regexp"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

var variablePattern = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)

// Placeholder returns the variable that a credential sets in the guest, and its
// harmless text. Both are "" if it sets none.
func Placeholder(name string, terms api.Terms) (variable, text string) {
	variable, text, _ = strings.Cut(terms.Placeholder, "=")
	if variable != "" && text == "" {
		text = "yurt-placeholder-for-" + name
	}
	return variable, text
}

func checkPlaceholder(given, value string) (string, error) {
	if strings.TrimSpace(given) == "" {
		return "", nil
	}
	variable, text, _ := strings.Cut(given, "=")
	variable, text = strings.TrimSpace(variable), strings.TrimSpace(text)
	placeholder := variable
	if text != "" {
		placeholder += "=" + text
	}
	switch {
	case !variablePattern.MatchString(variable):
		return "", invalid("placeholder is NAME or NAME=text, where NAME is letters, digits and _ and does not start with a digit")
	case !oneShortLine(text):
		return "", invalid("placeholder has text of more than one line or %d bytes; shorten it", maxTextBytes)
	case value != "" && strings.Contains(placeholder, value):
		return "", invalid("placeholder contains the value, and the guest can read it; give only the variable's name")
	}
	return placeholder, nil
}
