package envd

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
)

func (s *server) routeWatches() {
	streaming(s, filesystemService+"WatchDir", "watchFiles", s.watchDir)
	unary(s, filesystemService+"CreateWatcher", "watchFiles", s.createWatcher)
	unary(s, filesystemService+"GetWatcherEvents", "watchFiles", s.pollWatcher)
	unary(s, filesystemService+"RemoveWatcher", "watchFiles", s.removeWatcher)
}

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts lifts a refusal that Yurt does not make.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

func (c call) watch(in *watchRequest) controlplane.Watch {
	return controlplane.Watch{Place: c.placeOrStart(in.Path), Recursive: in.Recursive, WithEntries: in.IncludeEntry}
}

type change struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *entryInfo `json:"entry,omitempty"`
}

var changeTypes = map[string]string{
	agent.ChangeCreate: "EVENT_TYPE_CREATE", agent.ChangeWrite: "EVENT_TYPE_WRITE", agent.ChangeRemove: "EVENT_TYPE_REMOVE",
	agent.ChangeRename: "EVENT_TYPE_RENAME", agent.ChangeAttributes: "EVENT_TYPE_CHMOD",
}

// errGap is an error since E2B has no event for it.
var errGap = connect.NewError(connect.CodeDataLoss, errors.New("the watch has missed changes, which came faster than they were read or while it was cut off; list the folder again"))

func describeChange(event agent.FileEvent) (*change, error) {
	if event.Change == agent.ChangeGap {
		return nil, errGap
	}
	described := &change{Name: string(event.Path), Type: changeTypes[event.Change]}
	if event.Changed != nil {
		described.Entry = new(describeEntry(*event.Changed))
	}
	return described, nil
}

// watchMessage has one field set.
type watchMessage struct {
	Start      *none   `json:"start,omitempty"`
	Filesystem *change `json:"filesystem,omitempty"`
	Keepalive  *none   `json:"keepalive,omitempty"`
}

func (s *server) watchDir(ctx context.Context, c call, in *watchRequest, send func(*watchMessage) error) error {
	started := false
	keepalive := func() error {
		if !started {
			return nil
		}
		return send(&watchMessage{Keepalive: &none{}})
	}
	return s.service.WatchEntries(ctx, c.caller, c.sandbox, c.watch(in), keepalive, func(event agent.FileEvent) error {
		if !started {
			started = true
			return send(&watchMessage{Start: &none{}})
		}
		described, err := describeChange(event)
		if err != nil {
			return err
		}
		return send(&watchMessage{Filesystem: described})
	})
}

type watcherID struct {
	ID string `json:"watcherId"`
}

func (s *server) createWatcher(ctx context.Context, c call, in *watchRequest) (watcherID, error) {
	id, err := s.service.AddWatcher(ctx, c.caller, c.sandbox, c.watch(in))
	return watcherID{id}, err
}

type changeList struct {
	Events []*change `json:"events,omitempty"`
}

func (s *server) pollWatcher(ctx context.Context, c call, in *watcherID) (list changeList, _ error) {
	events, err := s.service.PollWatcher(ctx, c.caller, c.sandbox, in.ID)
	for _, event := range events {
		described, err := describeChange(event)
		if err != nil {
			return list, err
		}
		list.Events = append(list.Events, described)
	}
	return list, err
}

func (s *server) removeWatcher(ctx context.Context, c call, in *watcherID) (none, error) {
	return none{}, s.service.RemoveWatcher(ctx, c.caller, c.sandbox, in.ID)
}
