package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const maxWatcherIDBytes = 64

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
