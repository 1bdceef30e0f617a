// Package driver is the Nomad task driver. It only translates: the packages
// beneath it do the work, and know nothing of Nomad.
package driver

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// Serve answers Nomad until it stops the plugin, or with DirectFlag does without it. VMs keep running after that.
func Serve() {
	if os.Args[0] == logHolderName {
		holdLogs()
		return
	}
	// Stderr breaks when the Nomad client dies, and its successor wants this process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Jails need folders that their users can enter.
	syscall.Umask(0o022)
	if len(os.Args) == 3 && os.Args[1] == DirectFlag {
		log := requestlog.NewLogger(os.Stderr, nil)
		log.Error("the driver cannot start", "error", serveDirect(os.Args[2], log))
		os.Exit(1)
	}
	d := newDriver(requestlog.NewLogger(os.Stderr, &slog.HandlerOptions{ReplaceAttr: forNomadsLog}))
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  2,
			MagicCookieKey:   "NOMAD_PLUGIN_MAGIC_COOKIE",
			MagicCookieValue: "e4327c2e01eabfd75a8a67adb114fb34a757d57eee7728d857a8cec6e91a7255",
		},
		Plugins:    plugin.PluginSet{"driver": &services{driver: d}},
		GRPCServer: plugin.DefaultGRPCServer,
	})
}

// forNomadsLog uses the keys by which Nomad recognises a plugin's structured lines.
func forNomadsLog(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.TimeKey:
		if attr.Value.Kind() != slog.KindTime {
			break
		}
		return slog.String("@timestamp", attr.Value.Time().Format("2006-01-02T15:04:05.000000Z07:00"))
	case slog.LevelKey, slog.MessageKey:
		attr.Key = map[string]string{slog.LevelKey: "@level", slog.MessageKey: "@message"}[attr.Key]
	}
	return attr
}

type services struct {
	plugin.NetRPCUnsupportedPlugin
	driver *driver
}

func (s *services) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	nomadpb.RegisterBasePluginServer(server, s.driver)
	nomadpb.RegisterDriverServer(server, s.driver)
	return nil
}

func (*services) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.New("only Nomad is a client of this plugin")
}
