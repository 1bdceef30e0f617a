package controlplane

import (
	"cmp"
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

// entry makes a request whose answer is one entry, with the details that an api.File lacks.
func (s *Service) entry(ctx context.Context, caller Caller, sandbox string, verb agent.FileVerb, place api.Place, to string) (agent.Entry, error) {
	g, file, err := s.files(ctx, caller, sandbox, verb, place, "")
	if err != nil {
		return agent.Entry{}, err
	}
	file.Detail, file.To, file.Force = true, []byte(to), to != ""
	result, err := g.file(ctx, file, nil)
	if err != nil || len(result.Entries) != 1 {
		return agent.Entry{}, cmp.Or[error](err, errGuestProtocol)
	}
	return result.Entries[0], nil
}

// StatEntry describes a file with its labels, and a link with where it leads.
func (s *Service) StatEntry(ctx context.Context, caller Caller, sandbox string, place api.Place) (agent.Entry, error) {
	return s.entry(ctx, caller, sandbox, agent.FileStat, place, "")
}

// NewFolder makes a folder and its parents. One that is there is an api.CodeFileExists.
func (s *Service) NewFolder(ctx context.Context, caller Caller, sandbox string, place api.Place) (agent.Entry, error) {
	return s.entry(ctx, caller, sandbox, agent.FileNewFolder, place, "")
}

// MoveEntry renames a file or a folder, over any file that is in its way.
func (s *Service) MoveEntry(ctx context.Context, caller Caller, sandbox string, place api.Place, to string) (agent.Entry, error) {
	if err := checkPath("the destination", to); err != nil {
		return agent.Entry{}, err
	}
	return s.entry(ctx, caller, sandbox, agent.FileMove, place, to)
}

// Tree gives take what is in a folder to a depth, by name, with each folder before what is in it.
func (s *Service) Tree(ctx context.Context, caller Caller, sandbox string, place api.Place, depth int, take func(agent.Entry) error) error {
	g, file, err := s.files(ctx, caller, sandbox, agent.FileTree, place, "")
	file.Depth, file.Length = depth, agent.MaxEntries
	for more := true; more && err == nil; {
		var page agent.FileResult
		page, err = g.file(ctx, file, nil)
		for _, entry := range page.Entries {
			if err == nil {
				err = cmp.Or(take(entry), g.heard())
			}
		}
		file.To, more = page.Last, page.More && len(page.Entries) > 0
	}
	return err
}
