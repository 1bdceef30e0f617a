package agent

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	maxIdleConns = 4
	// SilenceLimit is how long a guest may send nothing before a call gives up.
	SilenceLimit = 4 * KeepaliveInterval
)

// Pool is a Transport over reusable connections to one guest.
type Pool struct {
	dial func(context.Context) (net.Conn, error)

	mu     sync.Mutex
	idle   []net.Conn
	closed bool
}

// NewPool returns a Pool that opens connections with dial.
func NewPool(dial func(context.Context) (net.Conn, error)) *Pool {
	return &Pool{dial: dial}
}

// RoundTrip implements Transport.
func (p *Pool) RoundTrip(ctx context.Context, request Frame, receive func(Frame) error) error {
	for {
		conn, reused, err := p.take(ctx)
		if err != nil {
			return err
		}
		answered := false
		err = p.exchange(ctx, conn, request, func(frame Frame) error {
			answered = true
			return receive(frame)
		})
		// An idle connection may have died unnoticed, and every call is repeatable.
		stale := err != nil && reused && !answered && ctx.Err() == nil && !errors.Is(err, os.ErrDeadlineExceeded)
		if !stale {
			return err
		}
	}
}

// Take gives up a connection for good, preferring one that is already open.
func (p *Pool) Take(ctx context.Context) (net.Conn, error) {
	conn, _, err := p.take(ctx)
	return conn, err
}

// Close closes the idle connections, and the others as their calls end.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		_ = conn.Close()
	}
	p.idle, p.closed = nil, true
}

func (p *Pool) take(ctx context.Context) (conn net.Conn, reused bool, err error) {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		conn, p.idle = p.idle[n-1], p.idle[:n-1]
		p.mu.Unlock()
		return conn, true, nil
	}
	p.mu.Unlock()
	conn, err = p.dial(ctx)
	return conn, false, err
}

// Put adds an open connection that has no call in progress.
func (p *Pool) Put(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) >= maxIdleConns {
		_ = conn.Close()
		return
	}
	p.idle = append(p.idle, conn)
}

func (p *Pool) exchange(ctx context.Context, conn net.Conn, request Frame, receive func(Frame) error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := converse(conn, request, receive)
	if stop() && err == nil {
		p.Put(conn)
		return nil
	}
	_ = conn.Close()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func converse(conn net.Conn, request Frame, receive func(Frame) error) error {
	_ = conn.SetDeadline(time.Now().Add(SilenceLimit))
	if _, err := conn.Write(request); err != nil {
		return err
	}
	reader := bufio.NewReader(conn)
	for {
		_ = conn.SetReadDeadline(time.Now().Add(SilenceLimit))
		frame, err := ReadFrame(reader, MaxReplyBytes)
		if err != nil {
			return err
		}
		if err := receive(frame); err != nil || frame.Final() {
			return err
		}
	}
}
