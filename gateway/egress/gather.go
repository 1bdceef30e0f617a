package egress

import (
	"bufio"
	"io"
	"sync"
)

const gatherBytes = 128 << 10

var gatherBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}

// gatherer joins the TLS records of a download, since a write to a socket costs more
// than a record's encryption. It has a buffer only between begin and end.
type gatherer struct {
	mu      sync.Mutex
	to      io.Writer
	pending *bufio.Writer
}

func (g *gatherer) begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending == nil {
		g.pending = gatherBuffers.Get().(*bufio.Writer)
		g.pending.Reset(g.to)
	}
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending == nil {
		return g.to.Write(p)
	}
	return g.pending.Write(p)
}

// end sends what has been gathered.
func (g *gatherer) end() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending == nil {
		return nil
	}
	err := g.pending.Flush()
	g.pending.Reset(nil)
	gatherBuffers.Put(g.pending)
	g.pending = nil
	return err
}
