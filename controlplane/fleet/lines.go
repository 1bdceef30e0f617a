package fleet

import (
	"context"
	"errors"
	"net"
	"sync"
)

var errLost = errors.New("the host is lost")

// lines are the open connections to hosts. One to a machine that has died would take
// TCP a quarter of an hour to give up, and a timeout would also end those that a slow guest holds up.
type lines struct {
	mu   sync.Mutex
	lost map[string]bool
	open map[*line]bool
}

type line struct {
	*net.TCPConn
	host  string
	lines *lines
}

func (l *lines) dial(ctx context.Context, host, address string) (net.Conn, error) {
	l.mu.Lock()
	lost := l.lost[host]
	if l.mu.Unlock(); lost {
		return nil, errLost
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost[host] {
		return nil, errors.Join(errLost, conn.Close())
	} else if l.open == nil {
		l.open = map[*line]bool{}
	}
	opened := &line{conn.(*net.TCPConn), host, l}
	l.open[opened] = true
	return opened, nil
}

// cut ends the lost hosts' connections, and refuses new ones.
func (l *lines) cut(lost map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost = lost
	for opened := range l.open {
		if lost[opened.host] {
			// What is still unsent must not arrive when the host returns.
			_ = opened.SetLinger(0)
			_ = opened.TCPConn.Close()
		}
	}
}

func (l *line) Close() error {
	l.lines.mu.Lock()
	delete(l.lines.open, l)
	l.lines.mu.Unlock()
	return l.TCPConn.Close()
}
