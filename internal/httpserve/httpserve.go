// Package httpserve runs the HTTP servers of Yurt's services.
package httpserve

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// unsentBytes bounds what waits in a socket. With the default of megabytes, a
	// slow reader's progress shows so rarely that it looks stalled.
	unsentBytes = 32 << 10
	// shutdownGrace is short, since streams never end by themselves and do resume.
	shutdownGrace = time.Second
)

// Serve answers at address until ctx ends. With no tlsConfig it speaks cleartext.
func Serve(ctx context.Context, address string, tlsConfig *tls.Config, handler http.Handler, log *slog.Logger) error {
	listener, err := Listen(ctx, address)
	if err != nil {
		return err
	}
	if tlsConfig != nil {
		listener = tls.NewListener(listener, tlsConfig)
	}
	return ServeOn(ctx, listener, handler, log)
}

// Listen is the first half of Serve.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}}
	// Multipath sockets do not pass that option on to their connections.
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", address)
}

// ServeOn is the second half.
func ServeOn(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	log.Info("listening", "address", listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace)
	return server.Close()
}
