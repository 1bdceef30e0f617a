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

// The driver's sockets, within its socket directory.
const (
	SlotsSocket   = "slots.sock"
	HandoffSocket = "handoff.sock"
)

const (
	handoffTimeout = 15 * time.Second
	maxPacketBytes = 8 << 10
)

// handoffRequest is one packet. One answers it, with either descriptors or a Problem.
type handoffRequest struct {
	Sandbox
	Tap bool `json:"tap,omitempty"`
}

// ServeHandoff answers one request on conn, and closes it.
func ServeHandoff(conn *net.UnixConn, guests Guests) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), handoffTimeout)
	defer cancel()
	if err := handOver(ctx, conn, guests); err != nil {
		_ = json.NewEncoder(conn).Encode(asProblem(err))
	}
}

func handOver(ctx context.Context, conn *net.UnixConn, guests Guests) error {
	_ = conn.SetReadDeadline(time.Now().Add(handoffTimeout))
	var request handoffRequest
	if err := json.NewDecoder(conn).Decode(&request); err != nil {
		return err
	}
	if request.Tap {
		tap, err := guests.Tap(ctx, request.Sandbox)
		if err != nil {
			return err
		}
		defer tap.Close()
		defer tap.VM.Close()
		return send(conn, nil, tap.VM, tap.TCP, tap.UDP, tap.Replies)
	}
	link, err := guests.Dial(ctx, request.Sandbox)
	if err != nil {
		return err
	}
	defer link.Conn.Close()
	defer link.VM.Close()
	return send(conn, nil, link.VM, link.Conn.(syscall.Conn))
}

// send recurses, since a descriptor is valid only within its Control call.
func send(conn *net.UnixConn, held []int, rest ...syscall.Conn) error {
	if len(rest) == 0 {
		_, _, err := conn.WriteMsgUnix([]byte("{}"), syscall.UnixRights(held...), nil)
		return err
	}
	raw, err := rest[0].SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = send(conn, append(held, int(fd)), rest[1:]...) })
	return errors.Join(err, sendErr)
}

// Handoff is Guests through the driver that listens at this path.
type Handoff string

// Dial implements Guests.
func (h Handoff) Dial(ctx context.Context, sandbox Sandbox) (Link, error) {
	vm, sockets, err := h.ask(ctx, handoffRequest{Sandbox: sandbox}, 1)
	if err != nil {
		return Link{}, err
	}
	defer sockets[0].Close()
	guest, err := net.FileConn(sockets[0])
	if err != nil {
		return Link{}, errors.Join(err, vm.Close())
	}
	// Go turns keepalives on, and they would wake idle guests.
	_ = guest.(*net.TCPConn).SetKeepAlive(false)
	return Link{Conn: guest, VM: vm}, nil
}

// Tap implements Guests.
func (h Handoff) Tap(ctx context.Context, sandbox Sandbox) (Tap, error) {
	vm, sockets, err := h.ask(ctx, handoffRequest{Sandbox: sandbox, Tap: true}, 3)
	if err != nil {
		return Tap{}, err
	}
	tap, err := TapOf(sockets[0], sockets[1], sockets[2])
	if err != nil {
		return Tap{}, errors.Join(err, vm.Close())
	}
	tap.VM = vm
	return tap, nil
}

// TapOf makes a Tap of three sockets, and closes the files.
func TapOf(tcp, udp, replies *os.File) (Tap, error) {
	listener, tcpErr := net.FileListener(tcp)
	datagrams, udpErr := net.FilePacketConn(udp)
	raw, rawErr := net.FilePacketConn(replies)
	if err := errors.Join(tcpErr, udpErr, rawErr, tcp.Close(), udp.Close(), replies.Close()); err != nil {
		for _, opened := range []interface{ Close() error }{listener, datagrams, raw} {
			if opened != nil {
				_ = opened.Close()
			}
		}
		return Tap{}, err
	}
	return Tap{TCP: listener.(*net.TCPListener), UDP: datagrams.(*net.UDPConn), Replies: raw.(*net.IPConn)}, nil
}

func (h Handoff) ask(ctx context.Context, request handoffRequest, count int) (vm *os.File, sockets []*os.File, err error) {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: string(h)})
	if err != nil {
		return nil, nil, fmt.Errorf("reach the driver: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(2 * handoffTimeout))
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return nil, nil, fmt.Errorf("ask the driver: %w", err)
	}

	packet, control := make([]byte, maxPacketBytes), make([]byte, syscall.CmsgSpace(4*(count+1)))
	n, controlBytes, _, _, err := conn.ReadMsgUnix(packet, control)
	if err != nil {
		return nil, nil, fmt.Errorf("hear from the driver: %w", err)
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlBytes])
	if err != nil || len(messages) == 0 {
		problem := api.Problemf(api.CodeUnavailable, "the driver sent no socket")
		_ = json.Unmarshal(packet[:n], problem)
		return nil, nil, problem
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != count+1 {
		for _, fd := range fds {
			_ = syscall.Close(fd)
		}
		return nil, nil, errors.New("the driver's descriptors did not arrive; is the open-file limit reached?")
	}
	for _, fd := range fds[1:] {
		sockets = append(sockets, os.NewFile(uintptr(fd), "guest"))
	}
	return os.NewFile(uintptr(fds[0]), "pidfd"), sockets, nil
}
