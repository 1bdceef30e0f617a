package hostapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// The gateway cannot enter a guest's namespace, so the driver connects for it and
// passes the socket over. One packet asks with a Sandbox, and one answers with
// either a Link's two descriptors or a Problem.

// Link is a way into a guest.
type Link struct {
	Conn net.Conn
	// VM is the hypervisor's pidfd. A dead guest resets no connection, and an open
	// one would keep its namespace alive, so the holder must watch this. It gives
	// another user no power over the process.
	VM *os.File
}

// Dialer connects to a sandbox's agent.
type Dialer func(context.Context, Sandbox) (Link, error)

// The driver's sockets, within its socket directory.
const (
	SlotsSocket   = "slots.sock"
	HandoffSocket = "handoff.sock"
)

const (
	handoffTimeout = 15 * time.Second
	maxPacketBytes = 8 << 10
)

// ServeHandoff answers one request on conn, and closes it.
func ServeHandoff(conn *net.UnixConn, dial Dialer) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), handoffTimeout)
	defer cancel()
	if err := handOver(ctx, conn, dial); err != nil {
		_ = json.NewEncoder(conn).Encode(asProblem(err))
	}
}

func handOver(ctx context.Context, conn *net.UnixConn, dial Dialer) error {
	_ = conn.SetReadDeadline(time.Now().Add(handoffTimeout))
	var sandbox Sandbox
	if err := json.NewDecoder(conn).Decode(&sandbox); err != nil {
		return err
	}
	link, err := dial(ctx, sandbox)
	if err != nil {
		return err
	}
	defer link.Conn.Close()
	defer link.VM.Close()
	return withFD(link.Conn.(syscall.Conn), func(socket int) error {
		return withFD(link.VM, func(vm int) error {
			_, _, err := conn.WriteMsgUnix([]byte("{}"), syscall.UnixRights(socket, vm), nil)
			return err
		})
	})
}

func withFD(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

// DialGuest asks the driver at socket for a connection to a sandbox's agent.
func DialGuest(ctx context.Context, socket string, sandbox Sandbox) (Link, error) {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return Link{}, fmt.Errorf("reach the driver: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(2 * handoffTimeout))
	if err := json.NewEncoder(conn).Encode(sandbox); err != nil {
		return Link{}, fmt.Errorf("ask the driver: %w", err)
	}

	packet, control := make([]byte, maxPacketBytes), make([]byte, syscall.CmsgSpace(2*4))
	n, controlBytes, _, _, err := conn.ReadMsgUnix(packet, control)
	if err != nil {
		return Link{}, fmt.Errorf("hear from the driver: %w", err)
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlBytes])
	if err != nil || len(messages) == 0 {
		problem := api.Problemf(api.CodeUnavailable, "the driver sent no socket")
		_ = json.Unmarshal(packet[:n], problem)
		return Link{}, problem
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		for _, fd := range fds {
			_ = syscall.Close(fd)
		}
		return Link{}, errors.New("the driver's descriptors did not arrive; is the open-file limit reached?")
	}
	file, vm := os.NewFile(uintptr(fds[0]), "guest"), os.NewFile(uintptr(fds[1]), "pidfd")
	defer file.Close()
	guest, err := net.FileConn(file)
	if err != nil {
		return Link{}, errors.Join(err, vm.Close())
	}
	// Go turns keepalives on, and they would wake idle guests.
	_ = guest.(*net.TCPConn).SetKeepAlive(false)
	return Link{Conn: guest, VM: vm}, nil
}
