package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

type object = map[string]any

type command struct {
	Name      string `json:"execute"`
	Arguments object `json:"arguments,omitempty"`
	file      *os.File
}

// monitor speaks QMP. It keeps its connection, since resuming is on the path of
// every create, and needs no goroutine while idle.
type monitor struct {
	socket string

	mu    sync.Mutex
	conn  *net.UnixConn
	lines *bufio.Scanner
}

func (m *monitor) run(ctx context.Context, c command, result any) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	fresh := m.conn == nil
	if fresh {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: m.socket})
		if err != nil {
			return fmt.Errorf("reach QEMU's monitor: %w", err)
		}
		m.conn, m.lines = conn, bufio.NewScanner(conn)
	}
	conn := m.conn
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var err error
	if fresh {
		err = m.exchange(command{Name: "qmp_capabilities"}, nil)
	}
	if err == nil {
		err = m.exchange(c, result)
	}
	if !stop() || err != nil {
		_ = conn.Close()
		m.conn = nil
	}
	if err != nil {
		return fmt.Errorf("QEMU %s: %w", c.Name, err)
	}
	return nil
}

func (m *monitor) exchange(c command, result any) error {
	request, err := json.Marshal(c)
	if err != nil {
		return err
	}
	var rights []byte
	if c.file != nil {
		rights = syscall.UnixRights(int(c.file.Fd()))
	}
	if _, _, err := m.conn.WriteMsgUnix(request, rights, nil); err != nil {
		return err
	}
	for m.lines.Scan() {
		// The greeting and events have neither field.
		var reply struct {
			Return json.RawMessage `json:"return"`
			Error  *struct {
				Description string `json:"desc"`
			} `json:"error"`
		}
		switch err := json.Unmarshal(m.lines.Bytes(), &reply); {
		case err != nil:
			return err
		case reply.Error != nil:
			return fmt.Errorf("refused: %s", reply.Error.Description)
		case reply.Return != nil && result != nil:
			return json.Unmarshal(reply.Return, result)
		case reply.Return != nil:
			return nil
		}
	}
	if err := m.lines.Err(); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}

func (m *monitor) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil {
		_ = m.conn.Close()
		m.conn = nil
	}
}
