package bench

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
)

func TestAPlanThatCannotRunIsRefusedWithTheReason(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			http.Error(w, "nothing should have been made", http.StatusTeapot)
			return
		}
		_ = json.NewEncoder(w).Encode(api.Page[api.Pool]{Items: []api.Pool{
			{Name: "base", Target: 2}, {Name: "cold"}, {Name: "invalid", Problem: "meta.yurt_warm_max is wrong"},
		}})
	}))
	defer server.Close()
	for want, plan := range map[string]Plan{
		"there is nothing to time":    {Pool: "base"},
		`there is no part "creates"`:  {Pool: "base", Parts: []string{"creates"}},
		`there is no pool "absent"`:   {Pool: "absent", Parts: Parts},
		"keeps nothing warm":          {Pool: "cold", Parts: Parts},
		"meta.yurt_warm_max is wrong": {Pool: "invalid", Parts: Parts},
		"a burst of 3 needs as many":  {Pool: "base", Burst: 3},
	} {
		_, err := Run(t.Context(), &api.Client{URL: server.URL, Patience: -1}, plan)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", plan, err, want)
		}
	}
}

func TestALongPartRenewsItsSandboxEachRound(t *testing.T) {
	var renewedFor atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var update api.UpdateSandbox
		switch {
		case r.Method == http.MethodPatch && json.NewDecoder(r.Body).Decode(&update) == nil:
			renewedFor.Store(int64(*update.TTLSeconds))
		case !strings.HasSuffix(r.URL.Path, "/sandboxes"):
			http.Error(w, "the round has begun", http.StatusTeapot)
			return
		}
		_ = json.NewEncoder(w).Encode(api.Sandbox{ID: "kept"})
	}))
	defer server.Close()
	b := &Bench{client: &api.Client{URL: server.URL, Patience: -1}}
	err := b.runPart(t.Context(), Plan{Rounds: 1, Progress: func(string, int, int) {}}, "lifecycle")
	if err == nil || renewedFor.Load() != leftoverSeconds {
		t.Errorf("the round ended with %v, and the sandbox was given %d s before it", err, renewedFor.Load())
	}
}
