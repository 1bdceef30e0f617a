package controlplane

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// revocationInterval is how long a stream can outlast a key that any replica revoked.
const revocationInterval = time.Second

// openRequests are those that this replica is serving.
type openRequests struct {
	// keys maps each one's *context.CancelCauseFunc to the id of its key.
	keys sync.Map
}

func (o *openRequests) add(ctx context.Context, identity store.Identity) (_ context.Context, done func()) {
	ctx, end := context.WithCancelCause(ctx)
	o.keys.Store(&end, identity.KeyID)
	stop := func() bool { return false }
	if identity.Remaining > 0 {
		// An expiry holds even while the database is down.
		stop = time.AfterFunc(identity.Remaining, func() { end(store.KeyEnded("has expired")) }).Stop
	}
	return ctx, func() {
		stop()
		o.keys.Delete(&end)
		end(nil)
	}
}

// endRevokedRequests asks about all the open requests' keys at once.
func (s *Service) endRevokedRequests(ctx context.Context) error {
	byKey := map[string][]context.CancelCauseFunc{}
	for end, id := range s.open.keys.Range {
		byKey[id.(string)] = append(byKey[id.(string)], *end.(*context.CancelCauseFunc))
	}
	if len(byKey) == 0 {
		return nil
	}
	ended, err := s.store.Ended(ctx, slices.Collect(maps.Keys(byKey)))
	for id, why := range ended {
		for _, end := range byKey[id] {
			end(store.KeyEnded(why))
		}
	}
	return err
}
