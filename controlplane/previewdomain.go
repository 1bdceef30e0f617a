package controlplane

import (
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

var (
	domainName = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z]([a-z0-9-]*[a-z0-9])?$`)
	portLabel  = regexp.MustCompile(`^([1-9][0-9]{0,4})-(s[a-z0-9]{20})$`)
)

// PreviewDomain is where exposed ports have their URLs, as PORT-ID.DOMAIN.
type PreviewDomain struct {
	Scheme string
	// name is the domain alone, and host has its port too, if that is not the scheme's own.
	name, host string
}

// ParsePreviewDomain reads a URL such as https://preview.example.net.
func ParsePreviewDomain(raw string) (PreviewDomain, error) {
	parsed, err := url.Parse(strings.ToLower(raw))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || !domainName.MatchString(parsed.Hostname()) ||
		!strings.EqualFold(strings.TrimSuffix(raw, "/"), parsed.Scheme+"://"+parsed.Host) {
		return PreviewDomain{}, fmt.Errorf("the preview URL %q must be a scheme, a domain and perhaps a port, such as https://preview.example.net", raw)
	}
	domain := PreviewDomain{Scheme: parsed.Scheme, name: parsed.Hostname(), host: parsed.Hostname()}
	if port := parsed.Port(); port != "" && port != map[string]string{"http": "80", "https": "443"}[parsed.Scheme] {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return PreviewDomain{}, fmt.Errorf("the preview URL's port %s is not between 1 and 65535", port)
		}
		domain.host = parsed.Host
	}
	if domain.Scheme == "http" && !strings.HasSuffix("."+domain.name, ".localhost") {
		return PreviewDomain{}, fmt.Errorf("the preview URL %q must be https: browsers keep a link's cookie over http only under localhost", raw)
	}
	return domain, nil
}

// Host is the domain, with its port if it needs one.
func (d PreviewDomain) Host() string { return d.host }

// URL is a port's address, with no path.
func (d PreviewDomain) URL(ref store.PortRef) string {
	return fmt.Sprintf("%s://%d-%s.%s", d.Scheme, ref.Number, ref.Sandbox, d.host)
}

// Claims reports whether a Host header must be kept from the API. That goes for a
// port's name under any domain, since pages from an earlier domain may still be open.
func (d PreviewDomain) Claims(host string) bool {
	label, parent := splitHost(host)
	return strings.HasSuffix("."+parent, "."+d.name) || portLabel.MatchString(label)
}

// Port finds the port that a Host header names.
func (d PreviewDomain) Port(host string) (store.PortRef, bool) {
	label, parent := splitHost(host)
	match := portLabel.FindStringSubmatch(label)
	if match == nil || parent != d.name {
		return store.PortRef{}, false
	}
	number, _ := strconv.Atoi(match[1])
	return store.PortRef{Sandbox: match[2], Number: number}, true
}

func splitHost(host string) (label, parent string) {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	label, parent, _ = strings.Cut(strings.TrimSuffix(strings.ToLower(host), "."), ".")
	return label, parent
}
