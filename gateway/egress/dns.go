package egress

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	dnsPort = 53
	// aliasTTL is short, since a restarted gateway learns an alias only when asked again.
	aliasTTL      = 1
	lookupTimeout = 10 * time.Second
)

// relayedTypes are those that clients use to find a service. Any other gets an
// empty answer: the guest has no IPv6, and HTTPS records would invite QUIC and ECH.
var relayedTypes = []uint16{dns.TypeSRV, dns.TypeMX, dns.TypeTXT}

// answer returns nil for a packet that is no query.
func (s *Sandbox) answer(packet []byte, overTCP bool) []byte {
	var query dns.Msg
	if query.Unpack(packet) != nil || query.Response {
		return nil
	}
	reply := new(dns.Msg).SetReply(&query)
	reply.RecursionAvailable, reply.Compress = true, true
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 || query.Question[0].Qclass != dns.ClassINET {
		reply.Rcode = dns.RcodeRefused
	} else {
		reply.Answer, reply.Rcode = s.answerQuestion(query.Question[0])
	}
	if !overTCP {
		reply.Truncate(dns.MinMsgSize)
	}
	packet, _ = reply.Pack()
	return packet
}

func (s *Sandbox) answerQuestion(question dns.Question) (records []dns.RR, code int) {
	host, err := policy.ParseHost(question.Name)
	if err != nil || host.Name() == "" {
		return nil, dns.RcodeNameError
	}
	ctx, cancel := context.WithTimeout(s.life, lookupTimeout)
	defer cancel()
	if question.Qtype == dns.TypeA {
		_, err = s.resolve(ctx, host)
	} else if slices.Contains(relayedTypes, question.Qtype) {
		records, err = s.relayQuestion(ctx, host, question)
	}

	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case isRefusal:
		s.record(describe("dns", policy.Target{Host: host}), refused)
	case errors.Is(err, upstream.ErrNoResolver):
		countDecision(verdictUnreachable, "dns")
	case question.Qtype == dns.TypeA || slices.Contains(relayedTypes, question.Qtype):
		countDecision(verdictAllowed, "dns")
	}
	switch {
	case errors.Is(err, upstream.ErrNoSuchName):
		return nil, dns.RcodeNameError
	case errors.Is(err, upstream.ErrNoResolver):
		return nil, dns.RcodeServerFailure
	case question.Qtype == dns.TypeA && (err == nil || isRefusal):
		// A refused name gets an alias too. Its request then gets an answer that names
		// the rule, where a failed lookup would look like an outage.
		header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: aliasTTL}
		return []dns.RR{&dns.A{Hdr: header, A: s.names.alias(host).AsSlice()}}, dns.RcodeSuccess
	case isRefusal:
		return nil, dns.RcodeRefused
	default:
		return records, dns.RcodeSuccess
	}
}

func (s *Sandbox) relayQuestion(ctx context.Context, host policy.Host, question dns.Question) ([]dns.RR, error) {
	if refused := s.mayAsk(host); refused != nil {
		return nil, refused
	}
	// These answers are not cached, so each query counts.
	if !s.names.any.Allow() {
		return nil, tooMany("the sandbox has made too many DNS queries")
	}
	records, err := s.Network.Query(ctx, host.Name(), question.Qtype)
	for _, record := range records {
		record.Header().Name = question.Name
	}
	return records, err
}

func (s *Sandbox) serveDNS(guest net.Conn) {
	conn := &dns.Conn{Conn: guest}
	for s.work.Wait(s.life) == nil {
		_ = conn.SetDeadline(time.Now().Add(2 * lookupTimeout))
		query, err := conn.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		reply := s.answer(query, true)
		if reply == nil {
			return
		}
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}
