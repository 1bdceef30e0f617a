package upstream

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// resolver serves on loopback, and returns a Network that asks only it.
func resolver(t *testing.T, handle dns.HandlerFunc) *Network {
	t.Helper()
	var stream net.Listener
	var packets net.PacketConn
	// The port that TCP is given may be taken for UDP.
	Eventually(t, func() (err error) {
		stream = Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		if packets, err = net.ListenPacket("udp", stream.Addr().String()); err != nil {
			_ = stream.Close()
		}
		return err
	})
	for _, server := range []*dns.Server{{Listener: stream}, {PacketConn: packets}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = handle, func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return Must(New(Settings{Resolver: stream.Addr().String()}))(t)
}

// answering gives the same records to every question, after tamper has had its turn.
func answering(t *testing.T, records string, tamper func(*dns.Msg)) dns.HandlerFunc {
	return func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		for line := range strings.SplitSeq(records, ";") {
			record, err := dns.NewRR(line)
			Equal(t, "the error in "+line, err, nil)
			reply.Answer = append(reply.Answer, record)
		}
		if tamper != nil {
			tamper(reply)
		}
		_ = w.WriteMsg(reply)
	}
}

const oneAddress = "a.test. A 192.0.2.1"

func TestResolve(t *testing.T) {
	for records, want := range map[string]string{
		"a.test. AAAA 2001:db8::1;A.TEST. A 192.0.2.1":                      "[192.0.2.1 2001:db8::1] 1m0s",
		"a.test. 5 AAAA ::ffff:192.0.2.1":                                   "[192.0.2.1] 5s",
		"b.test. 1 A 192.0.2.9;" + oneAddress:                               "[192.0.2.1] 1m0s",
		"c.test. A 192.0.2.1;b.test. CNAME C.test.;a.test. 7 CNAME b.test.": "[192.0.2.1] 7s",

		"b.test. A 192.0.2.9":                         "",
		"a.test. CNAME b.test.;c.test. A 192.0.2.9":   "",
		"a.test. CNAME b.test.;b.test. CNAME a.test.": "",
	} {
		addresses, ttl, err := resolver(t, answering(t, records, nil)).Resolve(t.Context(), "a.test")
		if want == "" {
			Equal(t, records, err, ErrNoAddress)
		} else {
			Equal(t, records, fmt.Sprint(addresses, ttl), want)
		}
	}
}

func TestResolveDistrustsReplies(t *testing.T) {
	for name, c := range map[string]struct {
		tamper func(*dns.Msg)
		want   error
	}{
		"another case":    {func(m *dns.Msg) { m.Question[0].Name = "A.test." }, nil},
		"another name":    {func(m *dns.Msg) { m.Question[0].Name = "b.test." }, ErrNoResolver},
		"another type":    {func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeTXT }, ErrNoResolver},
		"no question":     {func(m *dns.Msg) { m.Question = nil }, ErrNoResolver},
		"an echo":         {func(m *dns.Msg) { m.Response = false }, ErrNoResolver},
		"a failure":       {func(m *dns.Msg) { m.Rcode = dns.RcodeServerFailure }, ErrNoResolver},
		"no such name":    {func(m *dns.Msg) { m.Rcode = dns.RcodeNameError }, ErrNoSuchName},
		"an empty record": {func(m *dns.Msg) { m.Answer[0].(*dns.A).A = nil }, ErrNoAddress},
	} {
		addresses, _, err := resolver(t, answering(t, oneAddress, c.tamper)).Resolve(t.Context(), "a.test")
		Equal(t, "the error for "+name, err, c.want)
		Equal(t, "having addresses for "+name, len(addresses) > 0, c.want == nil)
	}
}

func TestATruncatedReplyIsAskedForOverTCP(t *testing.T) {
	whole := answering(t, strings.Repeat(oneAddress+";", 20)+oneAddress, nil)
	for _, cutBytes := range []int{0, 2} {
		n := resolver(t, func(w dns.ResponseWriter, query *dns.Msg) {
			if w.LocalAddr().Network() == "tcp" {
				whole(w, query)
				return
			}
			reply := new(dns.Msg).SetReply(query)
			record, _ := dns.NewRR("a.test. A 192.0.2.9")
			reply.Truncated, reply.Answer = true, []dns.RR{record}
			packet, _ := reply.Pack()
			_, _ = w.Write(packet[:len(packet)-cutBytes])
		})
		addresses, ttl, err := n.Resolve(t.Context(), "a.test")
		Check(t, err)
		Equal(t, "the addresses kept", len(addresses), maxAddresses/2)
		Equal(t, "the first", addresses[0].String(), "192.0.2.1")
		Equal(t, "how long they hold", ttl, time.Minute)
	}
}

func TestAFailingResolverGivesWayToTheNext(t *testing.T) {
	n := resolver(t, answering(t, `a.test. TXT "first"`, func(m *dns.Msg) { m.Rcode = dns.RcodeRefused }))
	n.resolvers = slices.Concat(n.resolvers, resolver(t, answering(t, `a.test. TXT "second";`+oneAddress, nil)).resolvers)
	records := Must(n.Query(t.Context(), "a.test", dns.TypeTXT))(t)
	Equal(t, "the records", len(records), 1)
	Contains(t, "the record", fmt.Sprint(records), "second")
}

func TestResolveAsksAgainOnlyForIPv4(t *testing.T) {
	for name, c := range map[string]struct {
		kind        uint16
		lost, asked int64
		want        string
	}{
		"AAAA is never answered": {dns.TypeAAAA, 9, 1, "[192.0.2.1] 1m0s"},
		"A is lost once":         {dns.TypeA, 1, 2, "[192.0.2.1 2001:db8::1] 1m0s"},
		"A is never answered":    {dns.TypeA, 9, 2, "[2001:db8::1] 0s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var asked atomic.Int64
			answer := answering(t, "a.test. AAAA 2001:db8::1;"+oneAddress, nil)
			addresses, ttl, err := resolver(t, func(w dns.ResponseWriter, query *dns.Msg) {
				if query.Question[0].Qtype != c.kind || asked.Add(1) > c.lost {
					answer(w, query)
				}
			}).Resolve(t.Context(), "a.test")
			Check(t, err)
			Equal(t, "the answer", fmt.Sprint(addresses, ttl), c.want)
			Equal(t, "whether it asked too often", asked.Load() > c.asked, false)
		})
	}
}
