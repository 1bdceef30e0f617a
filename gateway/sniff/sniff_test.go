package sniff

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// script is a peer that sends its bytes in pieces of one size, and then hangs up.
type script struct {
	net.Conn
	rest, written []byte
	size          int
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.rest[:min(len(s.rest), s.size)])
	s.rest = s.rest[n:]
	return n, nil
}

func (s *script) Write(p []byte) (int, error) {
	s.written = append(s.written, p...)
	return len(p), nil
}

func (*script) SetReadDeadline(time.Time) error { return nil }

// peek also checks that peeking is bounded, and cannot be noticed at either end.
func peek(t *testing.T, stream string, size int) Opening {
	t.Helper()
	peer := &script{rest: []byte(stream), size: size}
	conn := &Conn{Conn: peer}
	opening := conn.Peek(0)
	Equal(t, "holding too much", len(conn.peeked) > maxPeekBytes+2048, false)
	Equal(t, "what the peer was sent", string(peer.written), "")
	Equal(t, "what is read afterwards", string(Must(io.ReadAll(conn))(t)), stream)
	return opening
}

func hello(serverName string) string {
	peer := &script{}
	_ = tls.Client(peer, &tls.Config{ServerName: serverName, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake()
	return string(peer.written)
}

// fragmented puts each byte of a record in a record of its own.
func fragmented(record string) string {
	var records []byte
	for _, b := range []byte(record[5:]) {
		records = append(records, 22, 3, 1, 0, 1, b)
	}
	return string(records)
}

var openings = map[string]Opening{
	"":                                 {},
	"GET / HTTP/1.1\r\n":               {Protocol: HTTP},
	"\r\n get\t/\xff http/1.0\n":       {Protocol: HTTP},
	"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n": {Protocol: HTTP},
	"SSH-2.0-x\r\nGET / HTTP/1.1\r\n":  {Protocol: Raw},
	"\x00\x00\x00\x08 HTTP/1.1":        {Protocol: Raw},
	"0030git-upload-pack /x/http/y":    {Protocol: Raw},
	"GET /\x00 HTTP/1.1\r\n":           {Protocol: Raw},
	"GET / HTTP":                       {Protocol: Raw},
	"\x16\x00\x00\x00":                 {Protocol: Raw},
	"\x16":                             {Protocol: TLS, Malformed: true},
	hello("a.test"):                    {Protocol: TLS, ServerName: "a.test"},
	hello(""):                          {Protocol: TLS},
	hello("a.test")[:60]:               {Protocol: TLS, Malformed: true},
	fragmented(hello("a.test")):        {Protocol: TLS, ServerName: "a.test"},
	"\x15\x03\x01\x00\x02\x01\x5a" + hello("a.test"): {Protocol: TLS, ServerName: "a.test"},
}

func TestPeek(t *testing.T) {
	for stream, want := range openings {
		for _, size := range []int{1, 7, 4096} {
			Equal(t, "the opening of "+stream, peek(t, stream, size), want)
		}
	}
}

func TestARequestTooLongToPeekIsStillSeenByFirstLine(t *testing.T) {
	stream := "GET /" + strings.Repeat("a", 2*maxPeekBytes) + " HTTP/1.1\r\n"
	Equal(t, "the protocol", peek(t, stream, 4096).Protocol, Raw)
	Equal(t, "a request", new(FirstLine).IsRequest([]byte(stream)), true)
}

func TestPeekStopsAtAControlByteAndFirstLineDoesNot(t *testing.T) {
	for _, opening := range []string{"AMQP\x00\x00\x09\x01", "0030git-upload-pack /x\x00host=a\x00", "A\x01\x00\x00"} {
		const more = " HTTP/1.1\r\n"
		peer := &script{rest: []byte(opening + more), size: len(opening)}
		Equal(t, "the protocol", (&Conn{Conn: peer}).Peek(0).Protocol, Raw)
		Equal(t, "what was not waited for", string(peer.rest), more)
		Equal(t, "what a relay sees", new(FirstLine).IsRequest([]byte(opening+more)), true)
	}
}

func TestAConnectionIsUsableAfterASilentPeek(t *testing.T) {
	for name, wait := range map[string]func(*Conn) Opening{
		"out of patience":    func(c *Conn) Opening { return c.Peek(time.Millisecond) },
		"interrupted before": func(c *Conn) Opening { c.Interrupt(); return c.Peek(0) },
		"interrupted during": func(c *Conn) Opening {
			var interrupter sync.WaitGroup
			defer interrupter.Wait()
			interrupter.Go(c.Interrupt)
			return c.Peek(0)
		},
	} {
		near, far := net.Pipe()
		conn := &Conn{Conn: near}
		Equal(t, name, wait(conn), Opening{})
		conn.Resume()
		go func() { _, _ = far.Write([]byte("late")); _ = far.Close() }()
		Equal(t, name, string(Must(io.ReadAll(conn))(t)), "late")
	}
}

func TestPeekWaitsOutAnEmptyRead(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = far.Write(nil); _, _ = far.Write([]byte("GET / HTTP/1.1")) }()
	Equal(t, "the protocol", (&Conn{Conn: near}).Peek(0).Protocol, HTTP)
}

var (
	requestLine     = regexp.MustCompile(`^[ \t-\r]*[!-~][^\n]*[ \t\v\f\r](?i:HTTP/)`)
	textRequestLine = regexp.MustCompile(`^[ \t-\r]*[!-~][^\n\x00-\x08\x0e-\x1f\x7f]*[ \t\v\f\r](?i:HTTP/)`)
)

func FuzzPeek(f *testing.F) {
	for stream := range openings {
		f.Add([]byte(stream), uint8(0))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		stream = stream[:min(len(stream), maxPeekBytes)]
		opening := peek(t, string(stream), int(size)+1)
		Equal(t, "the opening when sent at once", peek(t, string(stream), len(stream)), opening)
		Equal(t, "silence", opening.Protocol == Silent, len(stream) == 0)
		Equal(t, "HTTP", opening.Protocol == HTTP, textRequestLine.Match(stream))
		if bytes.HasPrefix(stream, []byte{22, 3}) {
			Equal(t, "the protocol", opening.Protocol, TLS)
		}
		var line FirstLine
		seen := slices.ContainsFunc(slices.Collect(slices.Chunk(stream, int(size)+1)), line.IsRequest)
		Equal(t, "what a relay sees", seen, requestLine.Match(stream))
	})
}
