package hostapi

import (
	"context"
	"encoding/json"
	"errors"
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
	ShelfSocket   = "shelf.sock"
)

const handoffTimeout = 15 * time.Second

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
		return send(conn, struct{}{}, tap.VM, tap.TCP, tap.UDP, tap.Replies)
	}
	link, err := guests.Dial(ctx, request.Sandbox)
	if err != nil {
		return err
	}
	defer link.Conn.Close()
	defer link.VM.Close()
	return send(conn, struct{}{}, link.VM, link.Conn.(syscall.Conn))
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
	ctx, cancel := context.WithTimeout(ctx, 2*handoffTimeout)
	defer cancel()
	problem := api.Problemf(api.CodeUnavailable, "the driver sent no socket")
	files, err := exchange(ctx, string(h), request, problem)
	if err != nil {
		return nil, nil, err
	}
	if len(files) != count+1 {
		closeAll(files)
		return nil, nil, problem
	}
	return files[0], files[1:], nil
}
