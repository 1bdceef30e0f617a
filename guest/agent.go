// Package guest is PID 1 of every sandbox, and the agent that the host calls.
package guest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/boot"
	"github.com/yurt-sandbox/yurt/guest/files"
	"github.com/yurt-sandbox/yurt/guest/process"
	"github.com/yurt-sandbox/yurt/guest/trust"
)

// Run boots the machine and serves the host. It returns only on failure.
func Run() error {
	if os.Getpid() != 1 {
		return errors.New("this program is a sandbox's init, and runs only as PID 1 inside one")
	}
	// Go's defaults would let `kill 1` end the VM. Ignoring would be inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT)
	if err := boot.Run(); err != nil {
		return err
	}
	commands, err := process.NewTable()
	if err != nil {
		return fmt.Errorf("prepare for commands: %w", err)
	}
	shared := call{commands: commands, stores: trust.Prepare("/"), files: &files.Server{}, service: &service{commands: commands}}
	listener, err := net.Listen("tcp4", net.JoinHostPort(agent.GuestIP, strconv.Itoa(agent.Port)))
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			// The workload can use up descriptors or memory for a while.
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go shared.serve(conn.(*net.TCPConn))
	}
}

func (c call) serve(conn *net.TCPConn) {
	c.host = conn
	defer conn.Close()
	// The agent runs commands as root, so the guest's own users may not call it.
	if conn.RemoteAddr().(*net.TCPAddr).IP.String() != agent.HostIP {
		return
	}
	// The peer is the host's kernel, which never vanishes without a reset.
	_ = conn.SetKeepAlive(false)
	reader := bufio.NewReader(conn)
	for {
		frame, err := agent.ReadFrame(reader, agent.MaxRequestBytes)
		if err != nil {
			return
		}
		request, err := agent.ParseRequest(frame)
		if err != nil {
			return
		}
		var result any
		if request.Connect == nil {
			result, err = c.run(request)
		} else if err = connect(conn, request.Connect.Port, c.service); err == nil {
			return
		}
		if _, err := conn.Write(finalFrame(result, err)); err != nil {
			return
		}
	}
}

func finalFrame(result any, err error) agent.Frame {
	if err == nil {
		return agent.JSONFrame(agent.KindResult, result)
	}
	refusal, ok := errors.AsType[*agent.Error](err)
	if !ok {
		refusal = agent.Errorf(agent.CodeFault, "%v", err)
	}
	return agent.JSONFrame(agent.KindError, refusal)
}
