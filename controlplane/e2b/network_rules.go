package e2b

import (
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// headerMask is shown in place of each value.
const headerMask = "********"

// egressRules has the rules of each host or wildcard.
type egressRules map[string][]egressRule

type egressRule struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
}

// headers merges each host's rules, the later winning.
func (r egressRules) headers() (map[string]map[string]string, error) {
	// The limit on a host's headers is checked only once they are merged, which compares each with each.
	const maxMerged = 256
	hosts := map[string]map[string]string{}
	for host, rules := range r {
		merged, count := map[string]string{}, 0
		for _, rule := range rules {
			if count += len(rule.Transform.Headers); count > maxMerged {
				return nil, api.Problemf(api.CodeTooLarge, "a host's rules have over %d headers in all", maxMerged)
			}
			for name, value := range rule.Transform.Headers {
				if value == headerMask {
					return nil, invalid("a rule's header has the mask that a sandbox's description shows; give its real value again")
				}
				maps.DeleteFunc(merged, func(earlier, _ string) bool { return strings.EqualFold(earlier, name) })
			}
			maps.Copy(merged, rule.Transform.Headers)
		}
		hosts[host] = merged
	}
	return hosts, nil
}

var placeholderPattern = regexp.MustCompile(`\$\{e2b\.secrets\.[\w.-]+\}`)

// checkPlaceholders refuses a variable with the placeholder of a secret that no rule sends.
// The gateway fills in none that a guest sends, so an origin would get only that text.
func checkPlaceholders(env map[string]string, hosts map[string]map[string]string) error {
	sent := map[string]bool{}
	for _, headers := range hosts {
		for _, value := range headers {
			for _, placeholder := range placeholderPattern.FindAllString(value, -1) {
				sent[strings.ToLower(placeholder)] = true
			}
		}
	}
	for name, value := range env {
		for _, placeholder := range placeholderPattern.FindAllString(value, -1) {
			if !sent[strings.ToLower(placeholder)] {
				return unsupported(fmt.Sprintf("a secret's placeholder in the variable %.64q alone", name), "have network.rules set the header that needs it")
			}
		}
	}
	return nil
}

func describeRules(headers *api.HeaderRules) egressRules {
	if headers == nil {
		return nil
	}
	rules := egressRules{}
	for _, host := range headers.Hosts {
		var rule egressRule
		rule.Transform.Headers = map[string]string{}
		for _, name := range host.Names {
			rule.Transform.Headers[name] = headerMask
		}
		if rules[host.Host] = []egressRule{}; len(host.Names) > 0 {
			rules[host.Host] = []egressRule{rule}
		}
	}
	return rules
}
