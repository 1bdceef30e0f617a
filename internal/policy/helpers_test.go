package policy

import (
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// list reads entries such as "a.test GET /v1/*; b.test passthrough". It is nil for "".
func list(text string) (rules []api.Rule) {
	if text == "" {
		return nil
	}
	for entry := range strings.SplitSeq(text, "; ") {
		words := strings.Fields(entry)
		rule := api.Rule{Host: words[0]}
		for _, word := range words[1:] {
			switch {
			case word[0] == '/':
				rule.Paths = append(rule.Paths, word)
			case word == "inspect" || word == "passthrough":
				rule.TLS = api.TLSMode(word)
			case word == "by_name":
				rule.ByName = true
			default:
				rule.Methods = append(rule.Methods, word)
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

// compile reads "ALLOW ! DENY" for the sandbox, and after each "|" for a ceiling.
func compile(t *testing.T, text string) *Policy {
	t.Helper()
	var layers [3]*api.Ceiling
	for i, lists := range strings.Split(text, "|") {
		allow, deny, _ := strings.Cut(lists, "!")
		layers[i] = &api.Ceiling{Allow: list(strings.TrimSpace(allow)), Deny: list(strings.TrimSpace(deny))}
	}
	return Must(New(layers[0].Allow, layers[0].Deny, layers[1], layers[2]))(t)
}

func at(authority string) Target {
	host, port, err := ParseAuthority(authority)
	if err != nil {
		panic(err)
	}
	return Target{host, port}
}
