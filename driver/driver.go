package driver

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/version"
)

const choreInterval = 30 * time.Second

type empty = emptypb.Empty

type driver struct {
	nomadpb.UnimplementedBasePluginServer
	nomadpb.UnimplementedDriverServer
	log      *slog.Logger
	launched time.Time
	events   events
	// jobs holds the slots whose command is being followed.
	jobs sync.Map

	opening sync.Mutex
	config  pluginConfig
	manager *slot.Manager
	serving bool

	mu    sync.Mutex
	tasks map[string]*runningTask
}

func newDriver(log *slog.Logger) *driver {
	return &driver{log: log, launched: time.Now(), tasks: map[string]*runningTask{}}
}

func (*driver) PluginInfo(context.Context, *empty) (*nomadpb.Info, error) {
	return &nomadpb.Info{Kind: nomadpb.Info_KIND_DRIVER, ApiVersions: []string{"v0.1.0"}, Version: version.Number, Name: task.Driver}, nil
}

func (*driver) Capabilities(context.Context, *empty) (*nomadpb.CapabilitiesReply, error) {
	return &nomadpb.CapabilitiesReply{Set: &nomadpb.CapabilitiesReply_Set{
		Signals: true,
		Exec:    true,
		// This keeps the host's environment out of a task's.
		Isolation: nomadpb.CapabilitiesReply_ISOLATION_IMAGE,
		Networks:  []nomadpb.CapabilitiesReply_Network{nomadpb.CapabilitiesReply_NETWORK_HOST},
		Mounts:    nomadpb.CapabilitiesReply_MOUNTS_NONE,
	}}, nil
}

// SetConfig starts nothing, because Nomad also launches the plugin just to ask
// about it.
func (d *driver) SetConfig(_ context.Context, call *nomadpb.PluginConfig) (*empty, error) {
	config, err := parsePluginConfig(call.GetMsgpack())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	d.opening.Lock()
	defer d.opening.Unlock()
	d.config = config
	return &empty{}, nil
}

// slots opens the manager on first use, and tries again after a failure.
func (d *driver) slots() (*slot.Manager, error) {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.manager == nil {
		manager, err := slot.Open(context.Background(), d.config.slotConfig(d.log))
		if err != nil {
			return nil, err
		}
		d.manager = manager
		go doChores(manager)
	}
	if !d.serving {
		if err := d.manager.Serve(d.config.sockets()); err != nil {
			return nil, err
		}
		d.serving = true
	}
	return d.manager, nil
}
