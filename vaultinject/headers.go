package vaultinject

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	maxHeaderHosts    = 64
	maxHostHeaders    = 32
	maxHeaderSecrets  = 32
	maxHeaderSetBytes = 256 << 10
	// maxConfidential bounds the work of scrubbing a reply.
	maxConfidential = 512
)

// Headers is a sandbox's header rules, with their values.
type Headers struct{ hosts []hostRule }

// hostRule is what one host or wildcard gets.
type hostRule struct {
	binding
	headers []header
	// confidential is what to scrub from its replies, besides any named secrets.
	confidential []Secret
}

type header struct {
	// name is as it was written.
	name  string
	value headerValue
}

// ParseHeaders takes the values of each host's headers. Its Problems never quote one.
func ParseHeaders(given map[string]map[string]string) (Headers, error) {
	if len(given) > maxHeaderHosts {
		return Headers{}, api.Problemf(api.CodeTooLarge, "the rules name %d hosts, over the limit of %d", len(given), maxHeaderHosts)
	}
	var h Headers
	confidential := 0
	for _, host := range slices.Sorted(maps.Keys(given)) {
		b, err := bindHost(host)
		if err != nil {
			return Headers{}, invalid("rules: %v", err)
		}
		if slices.ContainsFunc(h.hosts, func(other hostRule) bool { return other.Host == b.Host }) {
			return Headers{}, invalid("the rules name %s twice", b.Host)
		}
		rule, err := parseHostRule(b, given[host])
		if err != nil {
			return Headers{}, err
		}
		if confidential += len(rule.confidential); confidential > maxConfidential {
			return Headers{}, api.Problemf(api.CodeTooLarge, "the rules' values hold over %d tokens to mask in replies", maxConfidential)
		}
		h.hosts = append(h.hosts, rule)
	}
	slices.SortFunc(h.hosts, func(a, b hostRule) int { return strings.Compare(a.Host, b.Host) })
	if secrets := len(h.Secrets()); secrets > maxHeaderSecrets {
		return Headers{}, api.Problemf(api.CodeTooLarge, "the rules name %d secrets, over the limit of %d", secrets, maxHeaderSecrets)
	}
	if size := len(h.Text().Reveal()); size > maxHeaderSetBytes {
		return Headers{}, api.Problemf(api.CodeTooLarge, "the rules are %d bytes, over the limit of %d", size, maxHeaderSetBytes)
	}
	return h, nil
}

func bindHost(host string) (binding, error) {
	b, err := parseBinding(api.Binding{Host: host})
	if errors.Is(err, errNotAName) {
		err = fmt.Errorf(`Yurt does not support a rule for %.80q: headers go only to a name, over verified TLS, and not to "*" or an address`, host)
	}
	return b, err
}

func parseHostRule(b binding, given map[string]string) (hostRule, error) {
	rule, references := hostRule{binding: b}, 0
	if len(given) > maxHostHeaders {
		return rule, api.Problemf(api.CodeTooLarge, "the rule for %s has %d headers, over the limit of %d", b.Host, len(given), maxHostHeaders)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch {
		case !validHeaderName(name):
			// It may be "Name: value".
			return rule, invalid("the rule for %s has a header whose name is not valid; give only the name there, such as X-Api-Key", b.Host)
		case slices.Contains(reservedHeaders, http.CanonicalHeaderKey(name)):
			return rule, invalid("Yurt does not support a rule that sets the header %s, which HTTP itself uses", name)
		case policy.Reroutes(name):
			return rule, invalid("Yurt does not support a rule that sets the header %s, which can send a request to another host, path or method than the policy allows", name)
		case slices.ContainsFunc(rule.headers, func(other header) bool { return strings.EqualFold(other.name, name) }):
			return rule, invalid("the rule for %s sets the header %s twice", b.Host, name)
		}
		value, err := parseHeaderValue(given[name])
		if err != nil {
			return rule, valueProblem(fmt.Sprintf("the header %s for %s", name, b.Host), err)
		}
		if references += len(value.secrets); references > maxHeaderSecrets {
			return rule, api.Problemf(api.CodeTooLarge, "the rule for %s has over %d placeholders", b.Host, maxHeaderSecrets)
		}
		rule.headers = append(rule.headers, header{name, value})
		for _, part := range confidentialParts(name, value) {
			rule.confidential = append(rule.confidential, NewSecret(part))
		}
	}
	return rule, nil
}

// Describe leaves out the values.
func (h Headers) Describe() (hosts []api.HostHeaders) {
	for _, rule := range h.hosts {
		host := api.HostHeaders{Host: rule.Host}
		for _, header := range rule.headers {
			host.Names, host.Secrets = append(host.Names, header.name), append(host.Secrets, header.value.secrets...)
		}
		slices.Sort(host.Secrets)
		host.Secrets = slices.Compact(host.Secrets)
		hosts = append(hosts, host)
	}
	return hosts
}

// Secrets lists the names of those that the values refer to.
func (h Headers) Secrets() (names []string) {
	for _, host := range h.Describe() {
		names = append(names, host.Secrets...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Text is the same for rules that are the same.
func (h Headers) Text() Secret {
	text, _ := json.Marshal(h.values())
	return NewSecret(string(text))
}

func (h Headers) values() map[string]map[string]string {
	hosts := map[string]map[string]string{}
	for _, rule := range h.hosts {
		hosts[rule.Host] = map[string]string{}
		for _, header := range rule.headers {
			hosts[rule.Host][header.name] = header.value.source.Reveal()
		}
	}
	return hosts
}
