package guest

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/process"
)

const (
	// serviceFile is apart from the template's defaults, so that a template built on this one keeps it.
	serviceFile = "/etc/yurt-service.json"
	// environmentSocket answers with the variables that the service would get now. It may have started in a snapshot.
	environmentSocket = "/dev/yurt/environment"
)

// service is a server that the disk brings. It is started when the host finds its port closed,
// so it comes back after a boot or a crash, and costs nothing where it is never called.
type service struct {
	commands *process.Table

	mu        sync.Mutex
	ended     <-chan struct{}
	answering bool
}

// dial is dialPort, but for starting the service if the port is its.
func (s *service) dial(port int) (*net.TCPConn, error) {
	conn, err := dialPort(port)
	if !agent.HasCode(err, agent.CodePortClosed) {
		return conn, err
	}
	var declared struct {
		Port int      `json:"port"`
		User string   `json:"user"`
		Argv []string `json:"argv"`
	}
	if text, _ := os.ReadFile(serviceFile); json.Unmarshal(text, &declared) != nil || declared.Port != port {
		return nil, err
	}
	for deadline, started := time.Now().Add(acceptPatience), false; err != nil && time.Now().Before(deadline); conn, err = dialPort(port) {
		fresh, startErr := s.ensure(agent.Start{Argv: declared.Argv, User: declared.User, Cwd: "/"}, !started)
		if startErr != nil {
			return nil, agent.Errorf(agent.CodePortClosed, "the server that %s names for port %d did not start: %v", serviceFile, port, startErr)
		}
		started = started || fresh
		time.Sleep(50 * time.Millisecond)
	}
	return conn, err
}

// ensure reports whether it had to start the service.
func (s *service) ensure(spec agent.Start, mayStart bool) (fresh bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		select {
		case <-s.ended:
		default:
			return false, nil
		}
	}
	if !mayStart {
		return false, errors.New("it exited")
	}
	if !s.answering {
		if err := s.answerWithEnvironment(spec); err != nil {
			return false, err
		}
		s.answering = true
	}
	s.ended, err = s.commands.StartService(spec)
	return true, err
}

func (s *service) answerWithEnvironment(spec agent.Start) error {
	listener, err := net.Listen("unix", environmentSocket)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(50 * time.Millisecond)
				continue
			}
			_ = conn.SetDeadline(time.Now().Add(acceptPatience))
			if env, err := s.commands.Environment(spec); err == nil {
				_ = json.NewEncoder(conn).Encode(env)
			}
			_ = conn.Close()
		}
	}()
	return nil
}
