package spool

import (
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// destination's zero value stands for all that are not told apart.
type destination struct {
	host, protocol string
	port           int
}

// Meter counts one sandbox's traffic.
type Meter struct {
	ledger  *Ledger
	sandbox string

	mu sync.Mutex
	// named is bounded, since a guest chooses what is in it.
	named map[destination]bool
}

// Meter needs no closing.
func (l *Ledger) Meter(sandbox string) *Meter {
	return &Meter{ledger: l, sandbox: sandbox, named: map[destination]bool{}}
}

func (m *Meter) name(to destination) destination {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.named[to] && len(m.named) >= api.MaxDestinations {
		return destination{}
	}
	m.named[to] = true
	return to
}

// Line counts one connection. It shares nothing with others until it has news, and then
// once for each time that the ledger gathers, so a quiet one costs nothing.
type Line struct {
	meter *Meter

	mu                          sync.Mutex
	to                          destination
	connections, sent, received int64
	lastAt                      time.Time
	reached, noted              bool
}

// Line needs no closing.
func (m *Meter) Line() *Line { return &Line{meter: m} }

// Reach makes the connection count, from its first byte. Only the first call has an effect.
func (l *Line) Reach(protocol, host string, port int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.reached {
		l.reached, l.to, l.connections = true, l.meter.name(destination{host, protocol, port}), 1
		l.note()
	}
}

// Reached reports whether Reach has been called.
func (l *Line) Reached() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reached
}

// Count adds bytes from the guest, and to it.
func (l *Line) Count(sent, received int) {
	if sent+received == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent, l.received = l.sent+int64(sent), l.received+int64(received)
	if l.reached {
		l.note()
	}
}

func (l *Line) note() {
	if l.lastAt = time.Now(); !l.noted {
		l.noted = true
		l.meter.ledger.news.add(l)
	}
}

// take returns what has been counted since the last call.
func (l *Line) take() hostapi.TrafficCount {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := hostapi.TrafficCount{Sandbox: l.meter.sandbox, Destination: api.Destination{
		Host: l.to.host, Port: l.to.port, Protocol: l.to.protocol,
		Connections: l.connections, SentBytes: l.sent, ReceivedBytes: l.received, LastAt: l.lastAt.UTC(),
	}}
	l.connections, l.sent, l.received, l.noted = 0, 0, 0, false
	return count
}

// news is the lines that have counted something since it was last taken.
type news struct {
	mu    sync.Mutex
	lines []*Line
}

func (n *news) add(line *Line) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, line)
}

func (n *news) take() (lines []*Line) {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines, n.lines = n.lines, nil
	return lines
}
