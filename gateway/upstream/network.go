package upstream

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/miekg/dns"
)

// DefaultMegabits is a sandbox's bandwidth unless an operator sets another.
const DefaultMegabits = 1000

// Settings are an operator's choices for egress.
type Settings struct {
	// AllowPrivate lists CIDR[:PORT][@ORGANISATION/PROJECT].
	AllowPrivate []string `json:"allow_private,omitempty"`
	// Resolver is ADDRESS[:PORT]. Unset, the host's name servers are used.
	Resolver string `json:"resolver,omitempty"`
	// Roots is PEM that is trusted beside the host's own roots.
	Roots string `json:"roots,omitempty"`
	// Proxy is the URL of an HTTP proxy, which may hold a password.
	Proxy string `json:"proxy,omitempty"`
	// Megabits is what each sandbox may move in a second. 0 is DefaultMegabits.
	Megabits uint `json:"megabits,omitempty"`
	// OwnPorts stay shut on this host's addresses, even inside an opened range.
	OwnPorts []uint16 `json:"-"`
}

// Network is parsed Settings.
type Network struct {
	openings  []opening
	ownPorts  []uint16
	resolvers []string
	roots     *x509.CertPool
	proxy     *url.URL
	isOwn     func(netip.Addr) bool
}

// New names the flag of any setting that it refuses.
func New(settings Settings) (_ *Network, err error) {
	n := &Network{ownPorts: settings.OwnPorts, isOwn: isLocal}
	for _, text := range settings.AllowPrivate {
		o, err := parseOpening(text)
		if err != nil {
			return nil, fmt.Errorf("--allow-private %w", err)
		}
		n.openings = append(n.openings, o)
	}
	if n.resolvers, err = resolvers(strings.TrimSpace(settings.Resolver)); err != nil {
		return nil, err
	}
	if n.roots, err = x509.SystemCertPool(); err != nil {
		return nil, fmt.Errorf("read the host's root certificates: %w", err)
	}
	if settings.Roots != "" && !n.roots.AppendCertsFromPEM([]byte(settings.Roots)) {
		return nil, errors.New("--upstream-ca holds no certificate")
	}
	n.proxy, err = parseProxy(strings.TrimSpace(settings.Proxy))
	return n, err
}

func resolvers(setting string) (servers []string, err error) {
	if setting == "" {
		if config, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
			for _, server := range config.Servers {
				servers = append(servers, net.JoinHostPort(server, config.Port))
			}
		}
		return servers, nil
	}
	if address, err := netip.ParseAddr(setting); err == nil {
		return []string{netip.AddrPortFrom(address, 53).String()}, nil
	}
	// The setting is not quoted, since the URL of a DNS service may hold a password.
	if server, err := netip.ParseAddrPort(setting); err != nil || server.Port() == 0 {
		return nil, errors.New("--resolver must be an address and a port, such as 10.0.0.2:53")
	}
	return []string{setting}, nil
}

// parseProxy never quotes the URL, which may hold a password.
func parseProxy(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	// An unescaped "/", "?" or "#" in a password would make the user's name the host.
	if err != nil || proxy.Hostname() == "" || proxy.Scheme != "http" && proxy.Scheme != "https" ||
		strings.Trim(proxy.Path, "/") != "" || strings.ContainsAny(text, "?#") {
		return nil, errors.New("--upstream-proxy must be http://[USER:PASSWORD@]HOST:PORT or the same with https, with any special character escaped")
	}
	if proxy.Port() == "" {
		proxy.Host = net.JoinHostPort(proxy.Hostname(), map[string]string{"http": "80", "https": "443"}[proxy.Scheme])
	}
	if port, err := strconv.ParseUint(proxy.Port(), 10, 16); err != nil || port == 0 {
		return nil, errors.New("--upstream-proxy must have a port from 1 to 65535")
	}
	return proxy, nil
}

// Roots verifies origins.
func (n *Network) Roots() *x509.CertPool { return n.roots }

// Proxy is nil unless egress goes through one.
func (n *Network) Proxy() *url.URL { return n.proxy }
