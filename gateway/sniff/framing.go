package sniff

import (
	"bytes"
	"strconv"
	"strings"
	"sync"

	"github.com/yurt-sandbox/yurt/internal/policy"
)

const maxLineBytes = 80 << 10

// Framing follows a stream of HTTP/1 requests, to find those that two servers could
// read differently. net/http drops a Host that an absolute target contradicts and a
// Content-Length beside chunking, so a handler cannot tell. Safety does not rest on
// this, since each request is written afresh for the origin.
type Framing struct {
	mu      sync.Mutex
	state   framingState
	line    []byte
	skip    uint64
	head    head
	problem string
}

type framingState int

const (
	atRequestLine framingState = iota
	inHeaders
	atChunkSize
	inTrailers
	stopped
)

type head struct {
	target, version, host, length string
	hosts, lengths, codings       int
}

// Problem says what was wrong with the stream so far, or is "". It is known before
// net/http has the whole of the request that it is about.
func (f *Framing) Problem() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.problem
}

// BetweenRequests reports whether the stream is HTTP/1, and no request is partly sent.
func (f *Framing) BetweenRequests() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state == atRequestLine && f.skip == 0
}

// Stop is for a connection that has left HTTP/1.
func (f *Framing) Stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state, f.line = stopped, nil
}

// Scan takes the stream's next bytes.
func (f *Framing) Scan(next []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(next) > 0 && f.state != stopped {
		if f.skip > 0 {
			n := min(f.skip, uint64(len(next)))
			f.skip, next = f.skip-n, next[n:]
			continue
		}
		part, rest, ended := bytes.Cut(next, []byte("\n"))
		switch f.line, next = append(f.line, part...), rest; {
		case len(f.line) > maxLineBytes:
			f.refuse("a line of the request is too long")
		case ended:
			f.take(strings.TrimSuffix(string(f.line), "\r"))
			f.line = f.line[:0]
		}
	}
}

func (f *Framing) refuse(problem string) { f.problem, f.state = problem, stopped }

func (f *Framing) take(line string) {
	switch f.state {
	case atRequestLine:
		if line == "PRI * HTTP/2.0" {
			f.state = stopped
		} else if _, rest, ok := strings.Cut(line, " "); ok {
			f.head, f.state = head{}, inHeaders
			f.head.target, f.head.version, _ = strings.Cut(rest, " ")
		}
	case inHeaders:
		f.takeHeader(line)
	case atChunkSize:
		digits, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 62)
		switch {
		case err != nil:
			f.refuse("a chunk's size is malformed")
		case size == 0:
			f.state = inTrailers
		default:
			f.skip = size + uint64(len("\r\n"))
		}
	case inTrailers:
		if line == "" {
			f.state = atRequestLine
		}
	}
}

func (f *Framing) takeHeader(line string) {
	name, value, _ := strings.Cut(line, ":")
	switch value = strings.Trim(value, " \t"); {
	case line == "":
		f.endHead()
	case strings.ContainsAny(name, " \t") || name == "":
		f.refuse("a header is folded, or has a space in its name")
	case strings.EqualFold(name, "Host"):
		f.head.host, f.head.hosts = value, f.head.hosts+1
	case strings.EqualFold(name, "Content-Length"):
		f.head.length, f.head.lengths = value, f.head.lengths+1
	case strings.EqualFold(name, "Transfer-Encoding"):
		f.head.codings++
	}
}

func (f *Framing) endHead() {
	h := f.head
	f.state = atRequestLine
	switch {
	case h.hosts > 1:
		f.refuse("the request has two Host headers")
	case h.lengths+h.codings > 1 || h.codings > 0 && h.version != "HTTP/1.1":
		f.refuse("the request's length is ambiguous: send one Content-Length, or over HTTP/1.1 one Transfer-Encoding")
	case h.hosts == 1 && !h.targetAgrees():
		f.refuse("the request's target and its Host header name different hosts")
	case h.codings == 1:
		f.state = atChunkSize
	case h.lengths == 1:
		var err error
		if f.skip, err = strconv.ParseUint(h.length, 10, 63); err != nil {
			f.refuse("the request's Content-Length is not a number")
		}
	}
}

func (h head) targetAgrees() bool {
	_, rest, absolute := strings.Cut(h.target, "://")
	if !absolute || strings.HasPrefix(h.target, "/") {
		return true
	}
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		rest = rest[:end]
	}
	return SameAuthority(rest, h.host)
}

// SameAuthority reports whether two spellings of HOST[:PORT] can mean the same.
func SameAuthority(a, b string) bool {
	hostA, portA, errA := policy.ParseAuthority(a)
	hostB, portB, errB := policy.ParseAuthority(b)
	return errA == nil && errB == nil && hostA == hostB && (portA == portB || portA == 0 || portB == 0)
}
