package testnet

import (
	"net"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// Resolver gives Public for every name under .test, unless told otherwise.
type Resolver struct {
	// Address is on loopback.
	Address string

	mu      sync.Mutex
	names   map[string][]string
	queries []string
}

func startResolver() (*Resolver, error) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Resolver{Address: socket.LocalAddr().String(), names: map[string][]string{}}
	go func() { _ = (&dns.Server{PacketConn: socket, Handler: r}).ActivateAndServe() }()
	return r, nil
}

// Point sets a name's addresses. With none, the name does not exist.
func (r *Resolver) Point(name string, addresses ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names[name] = addresses
}

// Asked counts the different names ending in suffix that the resolver was asked for.
func (r *Resolver) Asked(suffix string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	names := map[string]bool{}
	for _, name := range r.queries {
		if strings.HasSuffix(name, suffix) {
			names[name] = true
		}
	}
	return len(names)
}

// ServeDNS implements dns.Handler.
func (r *Resolver) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0]
	name := strings.ToLower(strings.TrimSuffix(question.Name, "."))
	r.mu.Lock()
	r.queries = append(r.queries, name)
	addresses, set := r.names[name]
	r.mu.Unlock()
	if !set && strings.HasSuffix(name, ".test") {
		addresses = []string{Public}
	}

	reply, header := new(dns.Msg).SetReply(query), dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	if len(addresses) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	for _, address := range addresses {
		switch v6 := strings.Contains(address, ":"); {
		case question.Qtype == dns.TypeA && !v6:
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: net.ParseIP(address)})
		case question.Qtype == dns.TypeAAAA && v6:
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: net.ParseIP(address)})
		case question.Qtype == dns.TypeTXT:
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{"text of " + name}})
		}
	}
	_ = w.WriteMsg(reply)
}
