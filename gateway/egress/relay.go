package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/yurt-sandbox/yurt/gateway/sniff"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/internal/duplex"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

// relayRaw carries a protocol that the gateway does not read. origin may be nil.
func (s *Sandbox) relayRaw(guest *guestConn, origin net.Conn) {
	s.relay(guest, &stillRaw{Reader: guest}, "tcp", guest.dialled, origin, func(rules *Rules) *refusal {
		switch verdict := rules.policy.Decide(guest.dialled); {
		case verdict.Action == policy.Deny:
			return denied(verdict.Rule)
		case !verdict.Raw:
			return denied(fmt.Sprintf("only HTTP and TLS may reach %s, since the gateway must read its traffic", guest.dialled))
		default:
			return nil
		}
	})
}

// relayTLS passes TLS through unread.
func (s *Sandbox) relayTLS(guest *guestConn, claimed policy.Host, target policy.Target) {
	s.relay(guest, guest, "tls", target, nil, func(rules *Rules) *refusal {
		switch now, verdict := rules.route(guest.dialled, claimed); {
		case verdict.Action == policy.Deny:
			return denied(verdict.Rule)
		case claimed.Name() == "" && !verdict.Blind:
			return denied(fmt.Sprintf("TLS to %s must give the server's name (SNI)", target))
		case verdict.Action != policy.Pass || now != target:
			return denied(fmt.Sprintf("%s is no longer passed through", target))
		default:
			return nil
		}
	})
}

func (s *Sandbox) relay(guest *guestConn, fromGuest io.Reader, protocol string, target policy.Target, origin net.Conn, judge func(*Rules) *refusal) {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	closeWithFlow := func(conn net.Conn) { context.AfterFunc(ctx, func() { _ = conn.Close() }) }
	if origin != nil {
		closeWithFlow(origin)
	}
	end := func() {
		guest.reset()
		cancel()
	}
	forget, refused := s.admit(&flow{judge: judge, end: end, event: describe(protocol, target)})
	if refused != nil {
		s.refuse(guest, protocol, target, refused)
		return
	}
	defer forget()
	if origin == nil {
		var err error
		if origin, err = s.dial(ctx, target); err != nil {
			s.refuse(guest, protocol, target, asRefusal(err))
			return
		}
		closeWithFlow(origin)
	}
	relayed(guest.line, protocol, target)

	// One side's end is passed on as a half-close, and its failure as a reset.
	carry := func(to net.Conn, from io.Reader) {
		buffer := buffers.Get()
		defer buffers.Put(buffer)
		_, err := io.CopyBuffer(to, from, buffer)
		if refused, ok := errors.AsType[*refusal](err); ok {
			s.record(describe(protocol, target), refused)
		}
		if err != nil || duplex.CloseWrite(to) != nil {
			end()
		}
	}
	var directions sync.WaitGroup
	directions.Go(func() { carry(origin, fromGuest) })
	carry(guest, origin)
	directions.Wait()
	cancel()
	guest.finish()
}

// relayed counts a connection that has reached its origin, and whose requests are not read.
func relayed(line *spool.Line, protocol string, target policy.Target) {
	line.Reach(protocol, target.Host.String(), int(target.Port))
	countDecision(verdictAllowed, protocol)
}

// stillRaw stops HTTP or TLS that came too late or too slowly to be recognised at
// first, whose host would otherwise go unchecked.
type stillRaw struct {
	io.Reader
	start []byte
	line  sniff.FirstLine
}

func (r *stillRaw) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.start = append(r.start, p[:min(n, 2-len(r.start))]...)
	if r.line.IsRequest(p[:n]) || len(r.start) == 2 && sniff.IsTLSRecord(r.start) {
		return 0, denied("HTTP or TLS came on a connection that had opened as another protocol")
	}
	return n, err
}

const bufferBytes = 32 << 10

// bufferPool implements httputil.BufferPool.
type bufferPool struct{ pool sync.Pool }

var buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferBytes]byte) }}}

func (b *bufferPool) Get() []byte { return b.pool.Get().(*[bufferBytes]byte)[:] }

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
