package controlplane

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestASignerIsFoundThoughItsTokenWasCommittedLate(t *testing.T) {
	key, now := tokenKey("key"), time.Now()
	tokens := []store.Standing{{ID: "old", CreatedAt: now.Add(-time.Hour)}, {ID: "new", CreatedAt: now}}
	since := func(ctx context.Context, after time.Time, _ int) ([]store.Standing, error) {
		return slices.DeleteFunc(slices.Clone(tokens), func(token store.Standing) bool { return !token.CreatedAt.After(after) }), ctx.Err()
	}
	var cache signers
	find := func(id string) (found bool, tries int) {
		want := store.StandingSecret(key.derive(id))
		return Must(cache.find(t.Context(), key, since, func(secret string) bool { tries++; return secret == want }))(t) == want, tries
	}
	for _, step := range []struct {
		id    string
		found bool
		tries int
	}{{"old", true, 2}, {"old", true, 1}, {"late", false, 2}, {"late", true, 3}, {"none", false, 3}} {
		found, tries := find(step.id)
		Equal(t, step.id+" was found", found, step.found)
		Equal(t, "the tokens tried for "+step.id, tries, step.tries)
		if !found && len(tokens) == 2 {
			tokens = slices.Insert(tokens, 1, store.Standing{ID: "late", CreatedAt: now.Add(-time.Second)})
		}
	}
}

func TestSearchesForSignersAreLimited(t *testing.T) {
	var cache signers
	var searches sync.WaitGroup
	release, results := make(chan struct{}), make(chan error, maxSearches+1)
	stalled := func(ctx context.Context, after time.Time, _ int) ([]store.Standing, error) {
		<-release
		return []store.Standing{{ID: "other", CreatedAt: after}}, ctx.Err()
	}
	for range maxSearches + 1 {
		searches.Go(func() {
			_, err := cache.find(t.Context(), nil, stalled, func(string) bool { return false })
			results <- err
		})
	}
	Equal(t, "the first answer", api.CodeOf(<-results), api.CodeRateLimited)
	close(release)
	searches.Wait()
	for range maxSearches {
		Check(t, <-results)
	}
}
