package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// CodePortClosed refuses a Connect to a port where nothing accepts.
const CodePortClosed Code = "port_closed"

// maxConnectReplyBytes is far above any honest answer.
const maxConnectReplyBytes = 4 << 10

// Connect is the last call on its connection. After its result, the connection carries
// the bytes of one to Port inside the guest, with no frames.
type Connect struct {
	Port int `json:"port"`
}

// CheckPort refuses a number that is not a port, or is the agent's own.
func CheckPort(port int) error {
	switch {
	case port < 1 || port > 65535:
		return fmt.Errorf("port %d is not between 1 and 65535", port)
	case port == Port:
		return fmt.Errorf("port %d belongs to the sandbox's agent; use another", port)
	default:
		return nil
	}
}

// Connect returns a connection to a port inside the guest. It leaves the pool for good.
func (p *Pool) Connect(ctx context.Context, port int) (net.Conn, error) {
	for {
		conn, reused, err := p.take(ctx)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		err = connect(conn, port)
		if !stop() {
			return nil, context.Cause(ctx)
		}
		if err == nil {
			return conn, nil
		}
		if _, refused := errors.AsType[*Error](err); refused {
			p.Put(conn)
			return nil, err
		}
		_ = conn.Close()
		// An idle connection may have died unnoticed.
		if !reused || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ErrProtocol) {
			return nil, err
		}
	}
}

// connect reads with no buffer, since a server that speaks first is right behind the result.
func connect(conn net.Conn, port int) error {
	_ = conn.SetDeadline(time.Now().Add(SilenceLimit))
	if _, err := conn.Write(Request{Connect: &Connect{Port: port}}.Frame()); err != nil {
		return err
	}
	frame, err := ReadFrame(conn, maxConnectReplyBytes)
	if err != nil {
		return err
	}
	switch frame.Kind() {
	case KindResult:
		return conn.SetDeadline(time.Time{})
	case KindError:
		refusal := &Error{}
		if err := decode(frame, refusal); err != nil {
			return err
		}
		refusal.Message = Printable(refusal.Message, 1024)
		return refusal
	default:
		return fmt.Errorf("%w: a stream in answer to a single call", ErrProtocol)
	}
}
