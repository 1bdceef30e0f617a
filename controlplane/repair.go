package controlplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// repairPause spaces out the attempts for a sandbox whose guest, or Vault, keeps failing.
const repairPause = 2 * time.Second

// compareGateways mends what no request will: a gateway's restart, a token that
// died in an outage, a change that a crash cut short.
func (s *Service) compareGateways(ctx context.Context) error {
	return s.eachHost(ctx, func(ctx context.Context, host string) error {
		wanted, err := s.store.Policies(ctx, host)
		if err != nil || len(wanted) == 0 {
			return err
		}
		listed, err := s.fleet.Gateway(host).Policies(ctx)
		if err != nil {
			return fmt.Errorf("host %s: %w", host, err)
		}
		enforced := map[hostapi.Sandbox]hostapi.Enforced{}
		for _, state := range listed {
			enforced[state.Sandbox] = state
		}
		for _, policy := range wanted {
			state, present := enforced[policy.Sandbox]
			if !present || state.Revision.Before(policy.Revision) || state.NeedsGrant || state.Unprepared != "" || state.Root != policy.Root {
				s.repairLater(policy, present)
			}
		}
		return nil
	})
}

func (s *Service) repair(id string) {
	if _, err := s.enforce(s.life, id); err != nil && !errors.Is(err, store.ErrNotFound) {
		s.log.Warn("cannot enforce a sandbox's policy; retrying", "sandbox", id, "error", err)
	}
}

// repairLater runs once at a time for each revision, so that a guest which stalls
// one attempt holds back no later policy.
func (s *Service) repairLater(policy store.Policy, present bool) {
	type key struct {
		store.Policy
		present bool
	}
	if _, busy := s.adopted.LoadOrStore(key{policy, present}, nil); busy {
		return
	}
	go func() {
		defer s.adopted.Delete(key{policy, present})
		s.repair(policy.ID)
		if present {
			beacon.Sleep(s.life, repairPause)
		}
	}()
}
