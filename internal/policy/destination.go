package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

var errRange = errors.New("write a range as 203.0.113.0/24, or with a port as 203.0.113.0/24:5432; an address cannot have a path")

// withoutSecrets is for quoting an entry, since a pasted URL may hold a password or a token.
func withoutSecrets(text string) string {
	at, query := strings.LastIndexByte(text, '@'), strings.IndexAny(text, "?#")
	if query >= 0 {
		if query < at {
			return "..."
		}
		text = text[:query+1] + "..."
	}
	if at >= 0 {
		text = "..." + text[at:]
	}
	return text
}

func (r *Rule) parseDestination(raw string) (err error) {
	text, defaultPort, err := stripURL(strings.TrimSpace(raw))
	if err != nil {
		return err
	}
	if text, r.port, err = cutPort(text); err != nil {
		return err
	}
	if r.port == 0 {
		r.port, r.portImplied = defaultPort, defaultPort != 0
	}
	switch {
	case text == "*":
		r.everything, r.entry.Host = true, text
	case strings.Contains(text, "/"):
		err = r.parseRange(text)
	default:
		err = r.parseHost(text)
	}
	if r.port != 0 {
		if r.addresses.Addr().Is6() && r.addresses.IsSingleIP() {
			r.entry.Host = "[" + r.entry.Host + "]"
		}
		r.entry.Host += ":" + strconv.Itoa(int(r.port))
	}
	return err
}

// stripURL reduces "https://host/" to a host and the scheme's port.
func stripURL(text string) (rest string, port uint16, err error) {
	if strings.Contains(text, "@") {
		return "", 0, errors.New("leave out the part before the @; a password belongs in a credential")
	}
	if strings.ContainsAny(text, "?#") {
		return "", 0, errors.New("a rule cannot match a query or a fragment; leave it out")
	}
	if strings.ContainsAny(text, ", ") {
		return "", 0, errors.New("an entry names one host, with no spaces; give each its own entry")
	}
	scheme, after, isURL := strings.Cut(text, "://")
	if isURL {
		text, port = after, map[string]uint16{"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22}[strings.ToLower(scheme)]
	}
	host, path, _ := strings.Cut(text, "/")
	bare, given, err := cutPort(host)
	_, notAddress := netip.ParseAddr(strings.Trim(bare, "[]"))
	switch {
	case err != nil:
		return "", 0, err
	case isURL && port == 0 && given == 0:
		return "", 0, errors.New("that scheme's port is not known; write HOST:PORT")
	case path == "":
		return host, port, nil
	case bare == "":
		return "", 0, errors.New("an entry starts with a host, such as example.com")
	case notAddress != nil:
		return "", 0, fmt.Errorf(`a path goes in its own field: write {"host": %.300q, "paths": [%.300q]}, or just %.300[1]q`, host, "/"+path)
	case isURL || given != 0:
		// In a URL, "/24" is a path, and must not open a range.
		return "", 0, errRange
	default:
		return text, 0, nil
	}
}

func (r *Rule) parseRange(text string) error {
	prefix, err := netip.ParsePrefix(strings.NewReplacer("[", "", "]", "").Replace(text))
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return errRange
	case prefix != prefix.Masked():
		return fmt.Errorf("write %s for the range, or %s for the one address", prefix.Masked(), prefix.Addr())
	}
	if r.addresses, r.entry.Host = prefix, prefix.String(); prefix.IsSingleIP() {
		r.entry.Host = prefix.Addr().String()
	}
	return nil
}

func (r *Rule) parseHost(text string) error {
	text, r.wildcard = strings.CutPrefix(text, "*.")
	if strings.Contains(text, "*") || strings.HasPrefix(text, ".") {
		// Advice to widen "api.*.com" to "*.com" would be worse than none.
		parent, err := ParseHost(strings.TrimLeft(text, "*."))
		if err != nil || parent.name == "" {
			return errors.New(`a wildcard stands for whole leading labels, as in "*.example.com"`)
		}
		return fmt.Errorf("a wildcard stands for whole leading labels: write %q", "*."+parent.name)
	}
	host, err := ParseHost(text)
	switch {
	case err != nil:
		return err
	case host.name == "" && r.wildcard:
		return errors.New("write a range of addresses as 203.0.113.0/24")
	case host.name == "":
		r.addresses = netip.PrefixFrom(host.address, host.address.BitLen())
	}
	if r.name, r.entry.Host = host.name, host.String(); r.wildcard {
		r.entry.Host = "*." + r.name
	}
	return nil
}
