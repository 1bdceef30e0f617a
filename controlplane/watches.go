package controlplane

import (
	"context"
	"errors"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const maxWatcherIDBytes = 64

// ChangeSink takes what a watch sees.
type ChangeSink interface {
	// Watching comes first, and once.
	Watching(api.File) error
	Change(api.Change) error
	Keepalive() error
}

// WatchFiles passes on the changes to a folder until that is removed. Like a command's
// stream, it waits out a sleep.
func (s *Service) WatchFiles(ctx context.Context, caller Caller, sandbox string, place api.Place, recursive bool, sink ChangeSink) error {
	g, file, err := s.files(ctx, caller, sandbox, agent.FileWatch, place, "")
	if err != nil {
		return err
	}
	file.Force = recursive
	return g.watch(ctx, file, sink.Keepalive, func(event agent.FileEvent) error {
		if event.Entry != nil {
			return sink.Watching(describeFile(*event.Entry))
		}
		return sink.Change(api.Change{Type: event.Change, Path: string(event.Path)})
	})
}

// watch gives take the folder's Entry once, and then changes. A broken connection is a gap.
func (g *guest) watch(ctx context.Context, file agent.File, keepalive func() error, take func(agent.FileEvent) error) error {
	pass := func(err error) error {
		if err != nil {
			return callerError{err}
		}
		return g.heard()
	}
	g.keepalive = keepalive
	stream := agent.Stream{Keepalive: func() error { return pass(keepalive()) }, File: func(event agent.FileEvent) error {
		switch {
		case event.Entry != nil && g.attached:
			event = agent.FileEvent{Change: agent.ChangeGap, Path: event.Entry.Path}
		case event.Entry != nil:
			g.attached = true
		case !g.attached || !knownChange(event.Change, file.Detail):
			return errors.Join(agent.ErrProtocol, errors.New("a change is malformed"))
		}
		return pass(take(event))
	}}
	return g.call(ctx, func(guest agent.Client) error { _, err := guest.File(ctx, file, nil, stream); return err })
}

func knownChange(change string, detail bool) bool {
	return slices.Contains(agent.Changes, change) || detail && change == agent.ChangeRename
}

// Watch asks for a folder's changes in detail, as agent.File describes that.
type Watch struct {
	api.Place
	Recursive, WithEntries bool
}

func (s *Service) watching(ctx context.Context, caller Caller, sandbox string, verb agent.FileVerb, watch Watch) (*guest, agent.File, error) {
	g, file, err := s.files(ctx, caller, sandbox, verb, watch.Place, "")
	file.Detail, file.Force, file.WithEntries = true, watch.Recursive, watch.WithEntries
	return g, file, err
}

// WatchEntries gives take the folder's Entry, and then its changes until it is removed or
// the sandbox is put to sleep.
func (s *Service) WatchEntries(ctx context.Context, caller Caller, sandbox string, watch Watch, keepalive func() error, take func(agent.FileEvent) error) error {
	g, file, err := s.watching(ctx, caller, sandbox, agent.FileWatch, watch)
	if err != nil {
		return err
	}
	g.endsWithSleep = true
	return g.watch(ctx, file, keepalive, take)
}

// AddWatcher has the guest keep a folder's changes, so that they outlast a replica, a suspend and a fork.
func (s *Service) AddWatcher(ctx context.Context, caller Caller, sandbox string, watch Watch) (id string, _ error) {
	g, file, err := s.watching(ctx, caller, sandbox, agent.FileAddWatcher, watch)
	if err == nil {
		_, err = g.file(ctx, file, nil)
	}
	return file.Token, err
}

// PollWatcher takes the oldest changes that have been kept. A gap comes alone.
func (s *Service) PollWatcher(ctx context.Context, caller Caller, sandbox, id string) ([]agent.FileEvent, error) {
	result, err := s.withWatcher(ctx, caller, sandbox, agent.FilePollWatcher, id)
	for _, event := range result.Changes {
		if !knownChange(event.Change, true) {
			return nil, errGuestProtocol
		}
	}
	return result.Changes, err
}

// RemoveWatcher drops a watcher, with any changes that it still has.
func (s *Service) RemoveWatcher(ctx context.Context, caller Caller, sandbox, id string) error {
	_, err := s.withWatcher(ctx, caller, sandbox, agent.FileRemoveWatcher, id)
	return err
}

func (s *Service) withWatcher(ctx context.Context, caller Caller, sandbox string, verb agent.FileVerb, id string) (agent.FileResult, error) {
	if err := tooLarge("the watcher's id", len(id), maxWatcherIDBytes); err != nil {
		return agent.FileResult{}, err
	}
	g, file, err := s.files(ctx, caller, sandbox, verb, api.Place{Path: "/", User: "root"}, "")
	if err != nil {
		return agent.FileResult{}, err
	}
	file.To = []byte(id)
	return g.file(ctx, file, nil)
}
