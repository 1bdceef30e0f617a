package api

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// DialPort connects to a TCP port inside a sandbox, exposed or not, and wakes the sandbox
// if need be. ctx bounds only the dial.
func (c *Client) DialPort(ctx context.Context, sandbox string, port int) (*PortConn, error) {
	nonce := make([]byte, 16)
	_, _ = rand.Read(nonce)
	r := &request{method: http.MethodGet, path: portPath(sandbox, port) + "/socket", header: http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {base64.StdEncoding.EncodeToString(nonce)},
	}}
	conn := &PortConn{}
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn.Conn = got.Conn }})
	err := c.retry(ctx, func(func()) error {
		response, err := c.send(traced, r)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusSwitchingProtocols || conn.Conn == nil {
			_ = response.Body.Close()
			return final{fmt.Errorf("%s answered %s, and did not open a WebSocket", c.URL, response.Status)}
		}
		conn.reader = bufio.NewReader(response.Body)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// The WebSocket opcodes and header bits. This package has no dependencies, and a stream
// of bytes needs little of the protocol.
const (
	opText, opBinary, opClose, opPing, opPong = 1, 2, 8, 9, 10

	finalBit, maskBit      = 0x80, 0x80
	length16, length64     = 126, 127
	maxWrittenPayloadBytes = 32 << 10
)

var errPortBroken = errors.New("the connection to the sandbox's port was broken")

// PortConn is a net.Conn to a port inside a sandbox. Read gives io.EOF only if the server
// ended its side in good order. As with TLS, a Write that times out is the last.
type PortConn struct {
	net.Conn

	reading sync.Mutex
	reader  *bufio.Reader
	// unread is what is left of the current frame.
	unread  uint64
	readErr error

	writing  sync.Mutex
	writeErr error
}

// NetConn returns the connection to the control plane.
func (c *PortConn) NetConn() net.Conn { return c.Conn }

func (c *PortConn) Read(into []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for err == nil && c.unread == 0 {
		if c.readErr != nil {
			return 0, c.readErr
		}
		err = c.nextFrame()
	}
	if err == nil {
		n, err = c.reader.Read(into[:min(uint64(len(into)), c.unread)])
		c.unread -= uint64(n)
	}
	if errors.Is(err, io.EOF) {
		err = errPortBroken
	}
	return n, err
}

// nextFrame consumes nothing until it has all that it needs, so a deadline loses no place.
func (c *PortConn) nextFrame() error {
	header, err := c.reader.Peek(2)
	if err != nil {
		return err
	}
	opcode, length, size := header[0]&0x0f, header[1]&^maskBit, 2
	switch {
	case length == length16:
		size += 2
	case length == length64:
		size += 8
	case opcode == opText || opcode >= opClose:
		size += int(length)
	}
	if header, err = c.reader.Peek(size); err != nil {
		return err
	}
	switch rest := header[2:]; {
	case opcode == opText && string(rest) == PortEOF:
		c.readErr = io.EOF
	case opcode == opText || opcode == opClose:
		c.readErr = errPortBroken
	case opcode == opPing:
		// A write may be waiting for this reader to get on.
		go func(payload string) { _ = c.writeFrame(opPong, []byte(payload)) }(string(rest))
	case opcode == opPong:
	case length == length16:
		c.unread = uint64(binary.BigEndian.Uint16(rest))
	case length == length64:
		c.unread = binary.BigEndian.Uint64(rest)
	default:
		c.unread = uint64(length)
	}
	_, err = c.reader.Discard(size)
	return err
}

func (c *PortConn) Write(data []byte) (n int, err error) {
	for n < len(data) {
		payload := data[n:min(len(data), n+maxWrittenPayloadBytes)]
		if err := c.writeFrame(opBinary, payload); err != nil {
			return n, err
		}
		n += len(payload)
	}
	return n, nil
}

// CloseWrite tells the server that no more is coming. Its answer can still be read.
func (c *PortConn) CloseWrite() error { return c.writeFrame(opText, []byte(PortEOF)) }

// Close ends both directions. To be sure that the server has had all, first call
// CloseWrite and read to the end.
func (c *PortConn) Close() error {
	_ = c.SetWriteDeadline(time.Now().Add(time.Second))
	_ = c.CloseWrite()
	return c.Conn.Close()
}

func (c *PortConn) writeFrame(opcode byte, payload []byte) error {
	frame := append(make([]byte, 0, 8+len(payload)), finalBit|opcode)
	if len(payload) < length16 {
		frame = append(frame, maskBit|byte(len(payload)))
	} else {
		frame = binary.BigEndian.AppendUint16(append(frame, maskBit|length16), uint16(len(payload)))
	}
	var mask [4]byte
	_, _ = rand.Read(mask[:])
	frame = append(frame, mask[:]...)
	for i, b := range payload {
		frame = append(frame, b^mask[i%len(mask)])
	}

	c.writing.Lock()
	defer c.writing.Unlock()
	if c.writeErr != nil {
		return c.writeErr
	}
	_, err := c.Conn.Write(frame)
	if c.writeErr = err; opcode == opText {
		c.writeErr = net.ErrClosed
	}
	return err
}
