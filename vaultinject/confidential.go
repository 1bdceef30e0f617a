package vaultinject

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// Nothing says which of a rule's values are secret, and masking "1" or "application/json"
// would wreck replies. So it is judged by the header's name, and by how the value looks.
var (
	plainHeader  = regexp.MustCompile(`(?i)^(accept(-.*)?|content-.*|user-agent|cache-control|origin|referer)$|[-_](version|beta|type|mode|method|provider)$`)
	secretHeader = regexp.MustCompile(`(?i)auth|key|token|secret|pass|cookie|credential|signature|session|jwt`)

	scheme = regexp.MustCompile(`(?i)^(bearer|basic|token|bot|oauth|[a-z-]*key) +`)
	// A word is likely a token if it has such a run, and that mixes letters with digits.
	word    = regexp.MustCompile(`[\w+/.~-]+`)
	longRun = regexp.MustCompile(`[A-Za-z0-9]{20,}`)
)

func mixed(text string) bool {
	return strings.ContainsAny(text, "0123456789") && strings.ToLower(text) != strings.ToUpper(text)
}

// confidentialParts lists the text in a header's value that replies must not show.
func confidentialParts(name string, value headerValue) (parts []string) {
	secret := secretHeader.MatchString(name)
	if plainHeader.MatchString(name) || !secret && strings.HasSuffix(strings.ToLower(name), "-id") {
		return nil
	}
	for _, literal := range value.literals {
		for _, text := range word.FindAllString(literal.Reveal(), -1) {
			if slices.ContainsFunc(longRun.FindAllString(text, -1), mixed) || secret && len(text) >= 2*distinctiveBytes && mixed(text) {
				parts = append(parts, text)
			}
		}
	}
	whole := value.source.Reveal()
	prefix := scheme.FindString(whole)
	if len(value.secrets) == 0 && (prefix != "" || secret) {
		token := whole[len(prefix):]
		if parts = append(parts, token); len(token) < distinctiveBytes {
			parts = append(parts, whole)
		}
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(strings.TrimSpace(prefix), "basic") {
			user, password, _ := strings.Cut(string(pair), ":")
			if parts = append(parts, password); password == "" {
				parts = append(parts, user)
			}
		}
	}
	slices.Sort(parts)
	return slices.DeleteFunc(slices.Compact(parts), func(part string) bool { return len(part) < distinctiveBytes })
}
