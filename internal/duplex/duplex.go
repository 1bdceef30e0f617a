// Package duplex joins two connections so that they behave as one.
package duplex

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bufferBytes = 32 << 10
	// lastWords is how long what a broken side had sent has to reach the other.
	lastWords = 5 * time.Second
	// flushPatience is the same for a side that ended in good order.
	flushPatience = time.Minute
	// probeInterval is long, since each probe wakes an idle guest.
	probeInterval = 5 * time.Second
)

// Conn is a connection whose directions end separately. It is a TCP connection, or
// leads to one through NetConn methods.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// CloseWrite half-closes a connection, or closes one that cannot do that.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(Conn); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// Join carries bytes both ways, and closes both connections when it returns. One side's
// end reaches the other as a half-close. Its failure, or the end of ctx, is a reset.
func Join(ctx context.Context, a, b Conn) {
	j := &joint{sockets: [2]socket{socketOf(a), socketOf(b)}}
	j.ctx, j.giveUp = context.WithCancel(ctx)
	defer j.giveUp()
	// If this process dies, neither side may take that for the end of the data.
	j.linger(0)
	var watching, carrying sync.WaitGroup
	finished := make(chan struct{})
	watching.Go(func() { j.watch(finished) })
	carrying.Go(func() { j.carry(a, b) })
	j.carry(b, a)
	carrying.Wait()

	patience, cancel := context.WithTimeout(j.ctx, flushPatience)
	defer cancel()
	if j.sockets[0].flush(patience) && j.sockets[1].flush(patience) && !j.broken.Load() && j.ctx.Err() == nil {
		j.linger(-1)
		close(finished)
	} else {
		j.giveUp()
	}
	watching.Wait()
	_, _ = a.Close(), b.Close()
}

type joint struct {
	sockets [2]socket
	ctx     context.Context
	giveUp  context.CancelFunc
	broken  atomic.Bool
}

func (j *joint) linger(seconds int) {
	for _, s := range j.sockets {
		_ = s.SetLinger(seconds)
	}
}

func (j *joint) fail() {
	if !j.broken.Swap(true) {
		time.AfterFunc(lastWords, j.giveUp)
	}
}

// watch finds the reset of a side that is not being read, because it has half-closed
// or the other is slow.
func (j *joint) watch(finished <-chan struct{}) {
	probes := time.NewTicker(probeInterval)
	defer probes.Stop()
	for {
		select {
		case <-finished:
			return
		case <-j.ctx.Done():
			_, _ = j.sockets[0].Close(), j.sockets[1].Close()
			return
		case <-probes.C:
			if j.sockets[0].events()&unix.POLLERR != 0 || j.sockets[1].events()&unix.POLLERR != 0 {
				j.fail()
			}
		}
	}
}

func (j *joint) carry(to, from Conn) {
	buffer := make([]byte, bufferBytes)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				// A server may answer and hang up without reading all, so the other direction goes on.
				j.fail()
				return
			}
		}
		switch {
		case err == nil:
			continue
		case !errors.Is(err, io.EOF) || j.broken.Load():
			j.fail()
			socketOf(to).flush(j.ctx)
			j.giveUp()
		case to.CloseWrite() != nil:
			j.fail()
		}
		return
	}
}
