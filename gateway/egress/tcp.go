package egress

import (
	"crypto/tls"
	"net"
	"time"

	"github.com/yurt-sandbox/yurt/gateway/sniff"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	// clientFirstPatience is how long a guest gets to speak before the origin is
	// asked whether it speaks first, as MySQL and SMTP do.
	clientFirstPatience = 50 * time.Millisecond
	// refusedPatience is how long a refused connection gets to turn out to be HTTP,
	// which can be told why.
	refusedPatience = 5 * time.Second
)

func (s *Sandbox) acceptTCP() {
	for s.work.Wait(s.life) == nil {
		conn, err := s.tap.TCP.AcceptTCP()
		if err != nil {
			beacon.Sleep(s.life, 50*time.Millisecond)
			continue
		}
		// Keepalives would wake an idle guest, and give up on a paused one.
		_ = conn.SetKeepAlive(false)
		guest := s.newGuestConn(conn)
		release, ok := s.sockets.take()
		if !ok {
			guest.reset()
			s.record(describe("tcp", guest.dialled), tooManySockets())
			continue
		}
		s.serving.Go(func() {
			defer release()
			openConnections.Inc()
			defer openConnections.Dec()
			forget, closed := s.admit(&flow{judge: func(*Rules) *refusal { return nil }, end: guest.reset})
			if closed != nil {
				guest.reset()
				return
			}
			defer forget()
			defer guest.finish()
			s.serveTCP(guest)
		})
	}
}

func (s *Sandbox) serveTCP(guest *guestConn) {
	if guest.dialled.Port == dnsPort {
		s.serveDNS(guest)
		return
	}
	opening, origin := s.awaitOpening(guest)
	guest.Resume()
	if origin != nil && (opening.Protocol == sniff.TLS || opening.Protocol == sniff.HTTP) {
		_ = origin.Close()
	}
	switch opening.Protocol {
	case sniff.TLS:
		s.serveTLS(guest, opening)
	case sniff.HTTP:
		s.web.serve(&webConn{Conn: guest, guest: guest})
	default:
		s.relayRaw(guest, origin)
	}
}

// awaitOpening also returns the connection to the origin, if it came to making one.
func (s *Sandbox) awaitOpening(guest *guestConn) (sniff.Opening, net.Conn) {
	patience := clientFirstPatience
	switch verdict := s.rules.Load().policy.Decide(guest.dialled); {
	case verdict.Action == policy.Deny && !policy.WebPort(guest.dialled.Port):
		return guest.Peek(refusedPatience), nil
	case !verdict.Raw:
		return guest.Peek(handshakeTimeout), nil
	case policy.WebPort(guest.dialled.Port):
		patience = handshakeTimeout
	}
	opened := make(chan sniff.Opening, 1)
	go func() { opened <- guest.Peek(0) }()
	select {
	case opening := <-opened:
		return opening, nil
	case <-time.After(patience):
	}

	conn, err := s.dial(s.life, guest.dialled)
	if err != nil {
		defer time.AfterFunc(refusedPatience, guest.Interrupt).Stop()
		return <-opened, nil
	}
	origin, awaited := &sniff.Conn{Conn: conn}, make(chan error, 1)
	go func() { awaited <- origin.Await(0) }()
	defer origin.Resume()
	select {
	case opening := <-opened:
		origin.Interrupt()
		<-awaited
		return opening, origin
	case <-awaited:
		guest.Interrupt()
		return <-opened, origin
	}
}

func (s *Sandbox) serveTLS(guest *guestConn, hello sniff.Opening) {
	var claimed policy.Host
	var err error
	if hello.ServerName != "" {
		claimed, err = policy.ParseHost(hello.ServerName)
	}
	if hello.Malformed || err != nil {
		s.refuse(guest, "tls", guest.dialled, denied("the TLS hello or its server name is malformed"))
		return
	}
	target, verdict := s.rules.Load().route(guest.dialled, claimed)
	if verdict.Action == policy.Pass || claimed.Name() == "" {
		s.relayTLS(guest, claimed, target)
		return
	}

	// A denied name is terminated too, so that its request can be told why.
	issuer := s.Authority.Held(*s.root.Load())
	if issuer == nil {
		s.refuse(guest, "tls", target, unavailable("the gateway has no certificate, since it cannot reach Vault"))
		return
	}
	_ = s.work.WaitN(s.life, handshakeWork)
	conn := tls.Server(guest, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return issuer.Leaf(claimed.Name()) },
	})
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	err = conn.Handshake()
	_ = conn.SetDeadline(time.Time{})
	inspected := &webConn{Conn: conn, guest: guest, serverName: claimed}
	if err == nil {
		s.web.serve(inspected)
	}
	if verdict.Action == policy.Deny && !inspected.asked.Load() {
		s.record(describe("tls", target), denied(verdict.Rule))
	}
}

func (s *Sandbox) refuse(guest *guestConn, protocol string, target policy.Target, r *refusal) {
	s.record(describe(protocol, target), r)
	guest.reset()
}
