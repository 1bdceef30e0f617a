package guest

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// acceptPatience is for a server whose queue is full. It is within the host's patience with silence.
const acceptPatience = 30 * time.Second

// connect gives the host's connection over to a port, and returns when both have ended.
// After an error the host's is still good for calls.
func connect(host *net.TCPConn, port int, own *service) error {
	server, err := own.dial(port)
	if err != nil {
		return err
	}
	// If this fails, so does the first read.
	_, _ = host.Write(finalFrame(nil, nil))
	duplex.Join(context.Background(), host, server)
	return nil
}

func dialPort(port int) (*net.TCPConn, error) {
	if err := agent.CheckPort(port); err != nil {
		return nil, agent.Errorf(agent.CodeInvalid, "%v", err)
	}
	dialer := net.Dialer{Deadline: time.Now().Add(acceptPatience), KeepAlive: -1}
	for _, address := range []string{"127.0.0.1", "::1", agent.GuestIP} {
		if conn, err := dialer.Dial("tcp", net.JoinHostPort(address, strconv.Itoa(port))); err == nil {
			return conn.(*net.TCPConn), nil
		}
	}
	return nil, agent.Errorf(agent.CodePortClosed, "nothing accepts connections on port %d", port)
}
