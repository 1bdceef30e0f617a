package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	hostTimeout   = 30 * time.Second
	hostsPerRound = 3
	roundInterval = 250 * time.Millisecond
	// fullPatience is how long a create that named no wait gives a full cluster.
	fullPatience = 5 * time.Second
	// failurePatience is how long it gives starts that fail for no lasting reason.
	failurePatience = 2 * time.Second
)

// search is the hunt for a slot of a create, a fork or a wake. Waiting in the record is
// what asks for one: the leader starts a slot for each sandbox that waits.
type search struct {
	*Service
	row store.Sandbox
	// mayHold is set while row.Host may hold a slot for this sandbox.
	mayHold bool
	// obstacle is the best explanation so far, should time run out.
	obstacle error
	// firstFailure is when a slot first failed to start since the search began.
	began, firstFailure time.Time
	// refetched is set once the snapshots have been fetched in place of copies that failed.
	refetched bool
	// fullHosts have refused for want of disk.
	fullHosts []string
	// meter is set for a create.
	meter *createMeter
}

// run returns nil once the row no longer waits for a slot, whoever moved it on.
func (s *search) run(ctx context.Context) error {
	s.began = s.row.UpdatedAt
	for round := 0; ; round++ {
		changed := s.fleet.Changed.Next()
		err := s.tryHosts(ctx)
		if err == nil && s.row.Placing() {
			if round == 0 {
				_ = s.store.Nudge(ctx)
			}
			err = s.hopeless(ctx)
		}
		if err != nil || !s.row.Placing() {
			return err
		}
		if !beacon.Wait(ctx, changed, min(roundInterval, time.Until(s.row.Deadline))) {
			return context.Cause(ctx)
		}
		if err := s.reread(ctx); err != nil || !s.row.Placing() {
			return err
		}
		// That includes asking the hosts that had nothing.
		s.meter.lap(stepWait)
	}
}

func (s *search) reread(ctx context.Context) error {
	row, err := s.store.Sandbox(ctx, s.row.ID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return errAbandoned
	case err != nil:
		return err
	case row.Placing() && row.Step != s.row.Step:
		return store.ErrConflict
	}
	s.row = row
	return nil
}

// tryHosts starts with the recorded host, which may hold an earlier claim.
func (s *search) tryHosts(ctx context.Context) error {
	tried := s.row.Host
	if tried != "" {
		if done, err := s.claim(ctx); done {
			return err
		}
	}
	for _, host := range s.fleet.Candidates(s.row.Pool, hostsPerRound) {
		if host == tried {
			continue
		}
		if moved, err := s.retarget(ctx, host); !moved {
			return err
		}
		if done, err := s.claim(ctx); done {
			return err
		}
	}
	return nil
}

// retarget reports false if another attempt got there first.
func (s *search) retarget(ctx context.Context, host string) (bool, error) {
	row, err := s.store.Retarget(ctx, s.row.Ref(), host)
	if errors.Is(err, store.ErrConflict) {
		return false, s.reread(ctx)
	} else if err != nil {
		return false, err
	}
	s.row = row
	return true, nil
}

// claim reports whether this round is over.
func (s *search) claim(ctx context.Context) (bool, error) {
	ref := s.row.Ref()
	slot, err := s.askHost(ctx)
	_, hopeless := errors.AsType[lasting](err)
	code := api.CodeOf(err)
	s.mayHold = code != api.CodeNoCapacity && code != api.CodeDiskFull
	switch {
	case hopeless:
		return true, err
	case code == api.CodeDiskFull:
		if s.obstacle = err; !slices.Contains(s.fullHosts, s.row.Host) {
			s.fullHosts = append(s.fullHosts, s.row.Host)
		}
		return false, nil
	case code == api.CodeNoCapacity:
		s.obstacle = nil
		return false, nil
	case err != nil && code != api.CodeStartFailed:
		// Another host may serve instead. If this one did claim, that copy is never
		// handed out, and is released when the host is next compared with the record.
		s.log.WarnContext(ctx, "a host did not answer a claim", "host", s.row.Host, "sandbox", ref.ID, "error", err)
		s.obstacle = hostFailure(s.row.Host, err, "try again shortly")
		return false, nil
	case err == nil:
		if err := s.start(ctx, slot); !errors.Is(err, store.ErrConflict) {
			return true, err
		}
	}

	// Either the sandbox has moved on, or its slot died or was retired. Winning the
	// next generation proves the latter, and makes the release safe.
	if moved, err := s.retarget(ctx, s.row.Host); !moved {
		return true, err
	}
	s.release(s.row.Host, ref)
	return true, nil
}

// start gives a new sandbox its network, and only then records its slot. A wake does
// not need one so badly, and gets it afterwards.
func (s *search) start(ctx context.Context, slot hostapi.Slot) error {
	s.meter.lap(stepClaim)
	if s.row.Network != nil && s.row.State == api.StateCreating {
		if err := s.connect(ctx, s.row.ID); err != nil {
			return err
		}
		s.meter.lap(stepPolicy)
	}
	row, err := s.store.MarkPlaced(ctx, s.row.Ref(), slot, originOf(s.row))
	if s.meter.lap(stepCommit); err == nil {
		s.row = row
		s.meter.decide()
	}
	return err
}

// hopeless returns the reason to stop waiting, if there is one.
func (s *search) hopeless(ctx context.Context) error {
	if api.CodeOf(s.obstacle) == api.CodeDiskFull && !slices.ContainsFunc(s.fleet.Hosts(), func(host fleet.Host) bool {
		allowed := s.row.Shape.Hosts == "" || slices.Contains(strings.Split(s.row.Shape.Hosts, ","), host.Name)
		return allowed && host.Open() && !slices.Contains(s.fullHosts, host.Name)
	}) {
		return s.obstacle
	}
	if p, ok := s.pools.Get(s.row.Pool); !pool.IsImplicit(s.row.Pool) && s.pools.Loaded() && (!ok || p.Invalid != nil || p.Shape != s.row.Shape) {
		return api.Problemf(api.CodeUnavailable, "pool %q changed during this call; try again", s.row.Pool)
	}
	problems, err := s.store.PoolProblems(ctx)
	if err != nil {
		return err
	}
	problem := problems[s.row.Pool]
	full := problem.Code == api.CodeNoCapacity
	total := s.fleet.Total(s.row.Pool)
	if !full && problem.At.After(s.began) {
		s.obstacle = api.Problemf(problem.Code, "the sandbox's VM could not be started: %s", problem.Detail)
		s.firstFailure = cmp.Or(s.firstFailure, problem.At)
		passing := problem.Code == api.CodeStartFailed || problem.Code == api.CodeUnavailable
		if !passing || !s.row.Patient && total.Warm == 0 && problem.At.Sub(s.firstFailure) > failurePatience {
			return s.obstacle
		}
	}

	stuck := full && total.Warm+total.Starting == 0 && time.Since(s.began) > fullPatience
	switch {
	case time.Now().Before(s.row.Deadline) && (s.row.Patient || !stuck):
		return nil
	case full:
		return api.Problemf(api.CodeNoCapacity, "%s; delete a sandbox, add capacity, or raise wait_seconds", problem.Detail)
	case s.obstacle != nil:
		return s.obstacle
	case !slices.ContainsFunc(s.fleet.Hosts(), fleet.Host.Open):
		return api.Problemf(api.CodeUnavailable, "no host is ready; an operator's `yurt host ls` says why")
	default:
		return api.Problemf(api.CodeNoCapacity, "no sandbox was warm, and none started in time; raise wait_seconds, or keep more warm")
	}
}
