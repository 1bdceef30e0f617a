package egress

import (
	"bufio"
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// alias asks for a name's address as the guest would.
func (g *guest) alias(name string) netip.AddrPort {
	var reply dns.Msg
	query, _ := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA).Pack()
	if err := reply.Unpack(g.answer(query, false)); err != nil || len(reply.Answer) != 1 {
		g.w.Errorf("the answer for %s is %v, %v", name, &reply, err)
		return netip.AddrPort{}
	}
	address, _ := netip.AddrFromSlice(reply.Answer[0].(*dns.A).A)
	return netip.AddrPortFrom(address, g.w.port)
}

func FuzzAnswer(f *testing.F) {
	long := strings.Repeat(strings.Repeat("a", 59)+".", 4) + "origin.test."
	for _, name := range []string{"origin.test.", "A.Origin.TEST.", "denied.test.", `a\.origin.test.`, `\000.origin.test.`, "127.0.0.2.", long, "."} {
		for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeANY} {
			f.Add(Must(new(dns.Msg).SetQuestion(name, kind).SetEdns0(4096, true).Pack())(f), kind == dns.TypeANY)
		}
	}
	f.Add([]byte("short"), false)
	f.Add(make([]byte, 12), true)
	w := newWorld(f, options{})
	g := w.newGuest(api.Hosts(originName, "*."+originName)...)
	g.names.wildcard.SetLimit(rate.Inf)
	g.names.any.SetLimit(rate.Inf)

	f.Fuzz(func(t *testing.T, packet []byte, overTCP bool) {
		answer := g.answer(packet, overTCP)
		for _, name := range w.asked.take() {
			if !underOrigin(name) {
				t.Errorf("%q went upstream", name)
			}
		}
		var query, reply dns.Msg
		if query.Unpack(packet) != nil || query.Response {
			Equal(t, "the answer to what is no query", string(answer), "")
			return
		}
		Check(t, reply.Unpack(answer))
		if !reply.Response || reply.Id != query.Id || !overTCP && len(answer) > dns.MinMsgSize {
			t.Errorf("the answer to %v is %d bytes: %v", &query, len(answer), &reply)
		}
		for _, record := range reply.Answer {
			Equal(t, "a record's name", record.Header().Name, query.Question[0].Name)
			Equal(t, "a record's type", record.Header().Rrtype, query.Question[0].Qtype)
			if a, ok := record.(*dns.A); ok {
				if address, _ := netip.AddrFromSlice(a.A); !aliasRange.Contains(address) {
					t.Errorf("the guest was shown %s", address)
				}
			}
		}
	})
}

func FuzzWirePath(f *testing.F) {
	for _, target := range []string{
		"/", "/a%2Fb", "/a%2fb/{c}", "/é%2F\xff", "//a/../b%2E", "/a%252F|", "/a#b%2F", "/a%2Fb?c%2F", "/[a]%2F*", "/%41;b=c", "http://h", "http://h/a%2F^",
	} {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		in, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target + " HTTP/1.1\r\nHost: h\r\n\r\n")))
		if err != nil {
			t.Skip()
		}
		path := wirePath(in)
		if !strings.HasPrefix(path, "/") {
			Equal(t, "the target is a path", strings.HasPrefix(in.RequestURI, "/"), false)
			return
		}
		// net/url ignores a RawPath that it finds fault with.
		forwarded := url.URL{Path: in.URL.Path, RawPath: path}
		Equal(t, "the forwarded path", forwarded.RequestURI(), path)
		Equal(t, "the decoded path", Must(url.PathUnescape(path))(t), cmp.Or(in.URL.Path, "/"))
		if sent, _, _ := strings.Cut(in.RequestURI, "?"); strings.HasPrefix(sent, "/") {
			for _, slash := range []string{"/", "%2F", "%2f"} {
				Equal(t, "the number of "+slash, strings.Count(path, slash), strings.Count(sent, slash))
			}
		}
	})
}
