package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// MaxRules bounds each allow and deny list.
const MaxRules = 1024

// maxListPatterns bounds the paths of all a list's entries, since a request may be matched against each.
const maxListPatterns = 1024

func parseList(list string, entries []api.Rule) ([]Rule, error) {
	if len(entries) > MaxRules {
		return nil, fmt.Errorf("%s has %d entries, over the limit of %d", list, len(entries), MaxRules)
	}
	patterns := 0
	for _, entry := range entries {
		patterns += len(entry.Paths)
	}
	if patterns > maxListPatterns {
		return nil, fmt.Errorf("%s has %d paths in all, over the limit of %d; use * to cover several with one", list, patterns, maxListPatterns)
	}
	rules := make([]Rule, len(entries))
	for i, entry := range entries {
		var err error
		if rules[i], err = ParseRule(entry); err != nil {
			return nil, fmt.Errorf("%s[%d] %w", list, i, err)
		}
		if list == "deny" && entry.ByName {
			return nil, fmt.Errorf("deny[%d] %q: by_name belongs on an allow entry; a denied range always stops the names that resolve into it", i, entry.Host)
		}
		if list == "deny" && rules[i].entry.TLS != "" {
			return nil, fmt.Errorf("deny[%d] %q: tls belongs on an allow entry", i, entry.Host)
		}
		if rule := &rules[i]; list == "deny" && rule.portImplied {
			// Whoever denies "https://host/" does not mean to leave port 80 open.
			entry.Host = rule.entry.Host[:strings.LastIndexByte(rule.entry.Host, ':')]
			if *rule, err = ParseRule(entry); err != nil {
				return nil, fmt.Errorf("deny[%d] %w", i, err)
			}
		}
	}
	return rules, nil
}

// Standardise respells the list called "allow" or "deny". A nil list stays nil.
func Standardise(list string, entries []api.Rule) ([]api.Rule, error) {
	rules, err := parseList(list, entries)
	entries = slices.Clone(entries)
	for i, rule := range rules {
		entries[i] = rule.entry
	}
	return entries, err
}
