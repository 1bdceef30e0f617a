package e2b

import (
	"context"
	"net/http"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

func (s *server) routeSnapshots() {
	s.route("POST /sandboxes/{id}/snapshots", "createSnapshot", s.createSnapshot)
	s.route("GET /snapshots", "listSnapshots", func(ctx context.Context, c call) error {
		cursor, limit, err := c.paging()
		if err != nil {
			return err
		}
		query := c.URL.Query()
		page, err := s.service.SnapshotsCalled(ctx, c.caller, query.Get("sandboxID"), query.Get("name"), cursor, limit)
		return answerPage(c, page, err, snapshotInfoOf)
	}, "sandboxID", "name", "nextToken", "limit")
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func snapshotInfoOf(snapshot api.Snapshot) snapshotInfo {
	if snapshot.Name == "" {
		return snapshotInfo{snapshot.ID, []string{}}
	}
	return snapshotInfo{snapshot.ID, []string{snapshot.Name}}
}

func (s *server) createSnapshot(ctx context.Context, c call) error {
	var in struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	if err := c.readOnce(&in); err != nil {
		return err
	}
	if isOff(in.Memory) {
		return unsupported("a snapshot without memory (the mode filesystem) of a running sandbox", "pause it in that mode, and then take a snapshot")
	}
	sandbox, err := s.sandbox(ctx, c)
	if err != nil {
		return err
	}
	snapshot, err := s.service.ReplaceSnapshot(ctx, c.caller, sandbox.ID, in.Name)
	return c.answer(http.StatusCreated, snapshotInfoOf(snapshot), err)
}

// snapshotCalled finds the newest that is ready. To E2B a snapshot's name is a template's.
func (s *server) snapshotCalled(ctx context.Context, c call, name string) (id string, ok bool) {
	if name = strings.TrimSuffix(name, ":default"); name == "" {
		return "", false
	}
	page, _ := s.service.SnapshotsCalled(ctx, c.caller, "", name, "", 100)
	for _, snapshot := range page.Items {
		if snapshot.Ready {
			return snapshot.ID, true
		}
	}
	return "", false
}
