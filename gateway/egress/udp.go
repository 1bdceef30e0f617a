package egress

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	maxDatagramBytes = 64 << 10
	// datagramOverhead makes tiny datagrams count for about what they cost.
	datagramOverhead = 1024
	udpHeaderBytes   = 8
	queuedDatagrams  = 16
	udpIdleTimeout   = 30 * time.Second
)

// association is a guest's socket and the address that it sends to.
type association struct{ guest, dialled netip.AddrPort }

func (s *Sandbox) readUDP() {
	var associations sync.Map
	open := make(slots, maxUDPFlows)
	pace := rate.NewLimiter(datagramsPerSecond, datagramsPerSecond)
	buffer, control := make([]byte, maxDatagramBytes), make([]byte, 64)
	for pace.Wait(s.life) == nil {
		n, controlBytes, _, from, err := s.tap.UDP.ReadMsgUDPAddrPort(buffer, control)
		a := association{from, originalDestination(control[:controlBytes])}
		if err != nil || !a.dialled.IsValid() {
			continue
		}
		datagram := bytes.Clone(buffer[:n])
		if a.dialled.Port() == dnsPort {
			s.startLookup(a, datagram)
			continue
		}
		queue, known := associations.Load(a)
		if !known {
			if !s.work.Allow() || !open.take() {
				s.record(describe("udp", s.names.target(a.dialled)), tooMany("the sandbox has too many UDP associations"))
				continue
			}
			queue = make(chan []byte, queuedDatagrams)
			associations.Store(a, queue)
			s.serving.Go(func() {
				defer open.release()
				defer associations.Delete(a)
				s.relayUDP(a, queue.(chan []byte))
			})
		}
		select {
		case queue.(chan []byte) <- datagram:
		default:
		}
	}
}

// startLookup waits for its turn, since a dropped query costs the guest a timeout of seconds.
func (s *Sandbox) startLookup(a association, query []byte) {
	if s.work.Wait(s.life) != nil || !s.lookups.await(s.life) {
		return
	}
	s.serving.Go(func() {
		defer s.lookups.release()
		if reply := s.answer(query, false); reply != nil {
			s.reply(a, reply)
		}
	})
}

func originalDestination(control []byte) netip.AddrPort {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		if address, err := unix.ParseOrigDstAddr(&message); err == nil {
			if v4, ok := address.(*unix.SockaddrInet4); ok {
				return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), uint16(v4.Port))
			}
		}
	}
	return netip.AddrPort{}
}

// reply sends from the address and port that the guest sent to. IPv4 lets the checksum be 0.
func (s *Sandbox) reply(a association, payload []byte) {
	datagram := make([]byte, udpHeaderBytes, udpHeaderBytes+len(payload))
	binary.BigEndian.PutUint16(datagram[0:], a.dialled.Port())
	binary.BigEndian.PutUint16(datagram[2:], a.guest.Port())
	binary.BigEndian.PutUint16(datagram[4:], uint16(cap(datagram)))
	source := unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: a.dialled.Addr().As4()})
	_, _, _ = s.tap.Replies.WriteMsgIP(append(datagram, payload...), source, &net.IPAddr{IP: a.guest.Addr().AsSlice()})
}

func (s *Sandbox) relayUDP(a association, queue <-chan []byte) {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	target := s.names.target(a.dialled)
	origin, err := s.dialUDP(ctx, target)
	if err != nil {
		s.record(describe("udp", target), asRefusal(err))
		return
	}
	defer origin.Close()
	line := s.meter.Line()
	relayed(line, "udp", target)
	openConnections.Inc()
	defer openConnections.Dec()
	s.serving.Go(func() {
		for buffer := make([]byte, maxDatagramBytes); ; {
			_ = origin.SetReadDeadline(time.Now().Add(udpIdleTimeout))
			if n, err := origin.Read(buffer); err == nil {
				s.carry(n + datagramOverhead)
				line.Count(0, n)
				s.reply(a, buffer[:n])
			} else if !errors.Is(err, unix.ECONNREFUSED) {
				cancel()
				return
			}
		}
	})
	for {
		select {
		case datagram := <-queue:
			_ = origin.SetReadDeadline(time.Now().Add(udpIdleTimeout))
			s.carry(len(datagram) + datagramOverhead)
			n, _ := origin.Write(datagram)
			line.Count(n, 0)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sandbox) dialUDP(ctx context.Context, target policy.Target) (net.Conn, error) {
	addresses, err := s.resolve(ctx, target.Host)
	if err != nil {
		return nil, err
	}
	err = upstream.ErrNoAddress
	for _, address := range addresses {
		to := netip.AddrPortFrom(address, target.Port)
		judge := func(rules *Rules) *refusal {
			verdict := rules.policy.DecideUDP(target.Host, to)
			if verdict.Action == policy.Deny {
				return denied(verdict.Rule)
			}
			if err := s.Network.Check(upstream.Caller{Project: rules.project, Named: verdict.Named}, to); err != nil {
				return denied(err.Error())
			}
			return nil
		}
		if refused := judge(s.rules.Load()); refused != nil {
			err = refused
			continue
		}
		return s.open(&flow{judge: judge, event: describe("udp", target)}, func() (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "udp", to.String())
		})
	}
	return nil, err
}
