package upstream

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	queryTimeout = 2 * time.Second
	// One family's addresses wait this long for the other's. Some resolvers never answer for
	// AAAA. Many hosts cannot reach IPv6, so the question for A has time to be asked again.
	ipv6Patience = 300 * time.Millisecond
	ipv4Patience = queryTimeout + time.Second
	maxAddresses = 16
	maxTTL       = time.Minute
	udpBytes     = 1232
)

// The ways that a lookup fails.
var (
	ErrNoSuchName = errors.New("the name does not exist")
	ErrNoAddress  = errors.New("the name has no address")
	ErrNoResolver = errors.New("the upstream resolver did not answer")
)

// Resolve returns a name's addresses, IPv4 first, and how long they hold.
func (n *Network) Resolve(ctx context.Context, name string) (addresses []netip.Addr, ttl time.Duration, err error) {
	var answers [2][]dns.RR
	var errs [2]error
	var queries sync.WaitGroup
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	for i, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		queries.Go(func() {
			if answers[i], errs[i] = n.Query(ctx, name, kind); len(answers[i]) > 0 {
				time.AfterFunc([...]time.Duration{ipv6Patience, ipv4Patience}[i], giveUp)
			}
		})
	}
	queries.Wait()
	// An answer that missed IPv4 is not one to keep.
	if !errors.Is(errs[0], ErrNoResolver) {
		ttl = maxTTL
	}
	for _, records := range answers {
		for _, record := range records[:min(len(records), maxAddresses/2)] {
			var address netip.Addr
			switch record := record.(type) {
			case *dns.A:
				address, _ = netip.AddrFromSlice(record.A)
			case *dns.AAAA:
				address, _ = netip.AddrFromSlice(record.AAAA)
			}
			// A record may be empty, and callers take the zero address for "not known".
			if address.IsValid() {
				addresses, ttl = append(addresses, address.Unmap()), min(ttl, time.Duration(record.Header().Ttl)*time.Second)
			}
		}
	}
	if len(addresses) == 0 {
		return nil, 0, cmp.Or(errs[0], errs[1], ErrNoAddress)
	}
	return addresses, ttl, nil
}

// Query asks a question of its own making, so that nothing else that a guest put
// in its query leaves the host.
func (n *Network) Query(ctx context.Context, name string, kind uint16) ([]dns.RR, error) {
	for _, server := range slices.Concat(n.resolvers, n.resolvers) {
		question := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind).SetEdns0(udpBytes, false)
		reply, err := exchange(ctx, "udp", server, question)
		// A reply that is cut inside a record comes with an error.
		if reply != nil && reply.Truncated {
			reply, err = exchange(ctx, "tcp", server, question)
		}
		switch {
		case err != nil || !answersQuestion(reply, question.Question[0]):
		case reply.Rcode == dns.RcodeNameError:
			return nil, ErrNoSuchName
		case reply.Rcode == dns.RcodeSuccess:
			return answersFor(dns.Fqdn(name), kind, reply.Answer), nil
		}
	}
	return nil, ErrNoResolver
}

// exchange ends when ctx is cancelled, where the library would heed only a deadline.
func exchange(ctx context.Context, network, server string, question *dns.Msg) (*dns.Msg, error) {
	client := &dns.Client{Net: network, Timeout: queryTimeout}
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reply, _, err := client.ExchangeWithConnContext(ctx, question, conn)
	return reply, err
}

func answersQuestion(reply *dns.Msg, asked dns.Question) bool {
	return reply.Response && len(reply.Question) == 1 && strings.EqualFold(reply.Question[0].Name, asked.Name) &&
		reply.Question[0].Qtype == asked.Qtype && reply.Question[0].Qclass == asked.Qclass
}

// answersFor follows aliases, and leaves out records about any other name. An answer
// holds no longer than the aliases that led to it.
func answersFor(name string, kind uint16, records []dns.RR) (answers []dns.RR) {
	ttl := uint32(math.MaxUint32)
	for range min(len(records), 16) {
		alias := ""
		for _, record := range records {
			if !strings.EqualFold(record.Header().Name, name) {
				continue
			}
			if record.Header().Rrtype == kind {
				record.Header().Ttl = min(ttl, record.Header().Ttl)
				answers = append(answers, record)
			} else if cname, ok := record.(*dns.CNAME); ok {
				alias, ttl = cname.Target, min(ttl, cname.Hdr.Ttl)
			}
		}
		if name = alias; len(answers) > 0 || alias == "" {
			break
		}
	}
	return answers
}
