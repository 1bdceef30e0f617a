package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// heard is all that one call of FollowEvents has passed on.
type heard struct {
	mu     sync.Mutex
	events []api.LifecycleEvent
	err    error
}

// listen returns once the stream has its place.
func listen(t *testing.T, c *api.Client, filter api.EventFilter) *heard {
	t.Helper()
	h, started, ended := &heard{}, make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		_, err := c.FollowEvents(t.Context(), filter, api.Listener{
			Started: func(string) error { close(started); return nil },
			Gap:     func(gap api.EventsGap) error { return fmt.Errorf("a gap: %s", gap.Reason) },
			Event: func(event api.LifecycleEvent) error {
				h.mu.Lock()
				defer h.mu.Unlock()
				h.events = append(h.events, event)
				return nil
			},
		})
		h.mu.Lock()
		defer h.mu.Unlock()
		h.err = err
	}()
	select {
	case <-started:
	case <-ended:
		t.Fatal(h.err)
	}
	return h
}

// untilDeleted waits until so many sandboxes have been, and returns every event so far.
func (h *heard) untilDeleted(t *testing.T, count int) (events []api.LifecycleEvent) {
	t.Helper()
	Eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		Check(t, h.err)
		events = slices.Clone(h.events)
		if len(slices.DeleteFunc(slices.Clone(events), func(e api.LifecycleEvent) bool { return e.State != api.StateDeleted })) < count {
			return fmt.Errorf("the events are %+v", events)
		}
		return nil
	})
	return events
}

func statesIn(events []api.LifecycleEvent) string {
	var states []string
	for _, event := range events {
		states = append(states, string(event.State))
	}
	return strings.Join(states, " ")
}

func TestAProjectFollowsItsEventsAndItsPool(t *testing.T) {
	t.Parallel()
	ctx, admin := t.Context(), newProject(t, "listeners", "one")
	viewer := admin.key(t, api.RoleViewer)
	all := listen(t, viewer.Client, api.EventFilter{})
	id := admin.sandbox(t, api.CreateSandbox{UserID: "ada", Metadata: map[string]string{"task": "<b>\n\nevent: gap"}})
	one := listen(t, viewer.Client, api.EventFilter{Sandbox: id})
	Must(admin.PauseSandbox(ctx, id))(t)
	Check(t, admin.DeleteSandbox(ctx, id))

	events := all.untilDeleted(t, 1)
	Equal(t, "the project's states", statesIn(events), "creating running pausing paused deleting deleted")
	Equal(t, "the sandbox's, from when it ran", statesIn(one.untilDeleted(t, 1)), "pausing paused deleting deleted")
	Equal(t, "a user's, replayed", statesIn(listen(t, viewer.Client, api.EventFilter{UserID: "ada", Since: events[1].At}).untilDeleted(t, 1)),
		"running pausing paused deleting deleted")

	for path, code := range map[string]api.Code{
		"/events?after=7": api.CodeInvalidRequest, "/events?since=yesterday": api.CodeInvalidRequest, "/events?user_id=": api.CodeInvalidRequest,
		"/events?user_id=%00": api.CodeInvalidRequest, "/events?sandbox=none": api.CodeSandboxNotFound,
		"/pools/none/stats": api.CodePoolNotFound, "/pools/base/stats?window_seconds=604801": api.CodeInvalidRequest, "/pools/base/stats?host=%00": api.CodeInvalidRequest,
	} {
		got, _ := verdict(t, viewer.request(t, http.MethodGet, path, ""))
		Equal(t, "the code for "+path, got, code)
	}
	_, err := client.FollowEvents(ctx, api.EventFilter{Sandbox: id}, api.Listener{Started: func(string) error { return context.Canceled }})
	wantProblem(t, err, api.CodeSandboxNotFound, id)

	Eventually(t, func() error {
		stats := Must(viewer.PoolStats(ctx, "base", 0, ""))(t)
		if total := stats.Total; total.Creates != 1 || total.P50MS <= 0 || len(stats.Hosts) != 1 || stats.Hosts[0].PoolPoint != total {
			return fmt.Errorf("the total is %+v, and the hosts' are %+v", total, stats.Hosts)
		}
		return nil
	})

	// As a browser reconnects: to the first URL, with the last id.
	raw := bufio.NewReader(viewer.request(t, http.MethodGet, "/events?after="+events[0].ID, "", "Last-Event-ID", events[4].ID).Body)
	var text string
	for strings.Count(text, "\n\n") < 2 {
		text += Must(raw.ReadString('\n'))(t)
	}
	Equal(t, "the stream", regexp.MustCompile(`"(at|reason)":"[^"]+",`).ReplaceAllString(text, ""), fmt.Sprintf(
		"id: %s\nevent: start\ndata: {}\n\nid: %s\nevent: sandbox\n"+
			`data: {"sandbox":%q,"state":"deleted","previous_state":"deleting","user_id":"ada","metadata":{"task":"<b>\n\nevent: gap"}}`+"\n\n",
		events[4].ID, events[5].ID, id))
	Check(t, admin.RevokeKey(ctx, viewer.id))
	Contains(t, "its end", string(Must(io.ReadAll(raw))(t)), "has been revoked")
}
