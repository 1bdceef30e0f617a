package slot

import (
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// Sockets says where the host's unprivileged services reach the manager.
type Sockets struct {
	Dir string
	// Each socket admits root and one user. The gateway parses guests' traffic, so
	// it gets connections and no say over slots.
	HostUID, GatewayUID int
	// Route, if set, adds calls to those that the host service may make.
	Route func(*http.ServeMux)
}

// Serve listens on the sockets for the rest of the process's life.
func (m *Manager) Serve(sockets Sockets) error {
	if err := os.MkdirAll(sockets.Dir, 0o755); err != nil {
		return err
	}
	slots, err := listen("unix", filepath.Join(sockets.Dir, hostapi.SlotsSocket), sockets.HostUID)
	if err != nil {
		return err
	}
	handoff, err := listen("unixpacket", filepath.Join(sockets.Dir, hostapi.HandoffSocket), sockets.GatewayUID)
	if err != nil {
		return errors.Join(err, slots.Close())
	}
	shelf, err := listen("unixpacket", filepath.Join(sockets.Dir, hostapi.ShelfSocket), sockets.HostUID)
	if err != nil {
		return errors.Join(err, slots.Close(), handoff.Close())
	}
	routes := hostapi.Handler(m)
	hostapi.RoutePing(routes)
	metrics.Driver.OnScrape(m.report)
	watched := monitor.New(metrics.Driver)
	watched.SetReadiness(m.ready)
	routes.Handle("GET /", watched)
	if sockets.Route != nil {
		sockets.Route(routes)
	}
	go func() {
		// The host service logs each call. A line here could block on a Nomad client that has stalled.
		server := http.Server{Handler: requestlog.Follow(routes), ReadHeaderTimeout: 10 * time.Second}
		m.config.Log.Error("the slots socket has failed", "error", server.Serve(slots))
	}()
	go m.accept(handoff, func(conn *net.UnixConn) { hostapi.ServeHandoff(conn, m) })
	go m.accept(shelf, func(conn *net.UnixConn) { hostapi.ServeShelf(conn, m) })
	return nil
}

func (m *Manager) accept(listener *net.UnixListener, serve func(*net.UnixConn)) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			m.config.Log.Error("cannot accept a connection", "error", err)
			time.Sleep(time.Second)
			continue
		}
		go serve(conn)
	}
}

// listen binds in a private folder and then moves the socket into place, so that
// it is never open to others, whatever the umask.
func listen(network, path string, owner int) (*net.UnixListener, error) {
	private := path + ".d"
	if err := os.RemoveAll(private); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.Mkdir(private, 0o700); err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	bound := filepath.Join(private, "s")
	listener, err := net.ListenUnix(network, &net.UnixAddr{Name: bound})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(bound, 0o600), os.Chown(bound, owner, -1)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, os.Rename(bound, path)
}
