package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// repairPause spaces out the attempts for a sandbox whose guest, or Vault, keeps failing.
const repairPause = 2 * time.Second

// compareGateway mends what no request will: a gateway's restart, a token that
// died in an outage, a change that a crash cut short.
func (s *Service) compareGateway(ctx context.Context, host string) error {
	wanted, err := s.store.Policies(ctx, host)
	if err != nil || len(wanted) == 0 {
		return err
	}
	listed, err := s.fleet.Gateway(host).Policies(ctx)
	if err != nil {
		return err
	}
	enforced := map[hostapi.Sandbox]hostapi.Enforced{}
	for _, state := range listed {
		enforced[state.Sandbox] = state
	}
	for _, policy := range wanted {
		switch state, present := enforced[policy.Sandbox]; {
		case !present || state.Revision.Before(policy.Revision):
			s.inBackground(policy, func() { s.repair(policy.ID) })
			err = errUnsettled
		case state.NeedsGrant || state.Unprepared != "" && policy.Awake || state.Root != policy.Root:
			// Under a key of its own, so that these attempts hold back no later policy.
			s.inBackground(policy.Sandbox, func() {
				s.repair(policy.ID)
				beacon.Sleep(s.life, repairPause)
			})
			err = errUnsettled
		}
	}
	return err
}

func (s *Service) repair(id string) {
	d, err := s.deliver(s.life, id, time.Now(), updateGuestWait)
	if err != nil {
		s.log.Warn("cannot enforce a sandbox's policy; retrying", "sandbox", id, "error", err)
		return
	}
	s.grant(s.life, d)
}

// inBackground does nothing while earlier work with the same key is still running.
func (s *Service) inBackground(key any, work func()) {
	if _, busy := s.adopted.LoadOrStore(key, nil); !busy {
		go func() {
			defer s.adopted.Delete(key)
			work()
		}()
	}
}
