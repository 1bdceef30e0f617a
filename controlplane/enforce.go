package controlplane

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

const (
	// enforcePatience covers a restart of a gateway or a driver.
	enforcePatience = 10 * time.Second
	// gatewayPatience is the least that a gateway gets, beyond any wait for its guest.
	gatewayPatience = 3 * time.Second
	enforcesAtOnce  = 32

	// How long a call waits for a guest to take its root and placeholders. A guest can
	// stall, so where other sandboxes queue behind it the wait is short.
	createGuestWait, updateGuestWait, bulkGuestWait = 20 * time.Second, 5 * time.Second, 250 * time.Millisecond
)

// delivery is a sandbox's egress, and its gateway's answer.
type delivery struct {
	row   store.Egress
	state hostapi.Enforced
}

// ended reports whether there was no VM to hold to the policy.
func (d delivery) ended() bool { return d.state.Sandbox.ID == "" }

// deliver sends a sandbox's current egress to its gateway, and repeats until the deadline.
func (s *Service) deliver(ctx context.Context, id string, deadline time.Time, guestWait time.Duration) (d delivery, err error) {
	for first := true; ; first = false {
		attempt, cancel := context.WithTimeout(ctx, max(time.Until(deadline), guestWait+gatewayPatience))
		if d.row, err = s.store.Egress(attempt, id); err == nil {
			wanted := egressOf(d.row)
			wanted.GuestWait = guestWait
			d.state, err = s.enforce(attempt, d.row.Host, wanted)
		}
		cancel()
		if err == nil || errors.Is(err, store.ErrNotFound) || vmEnded(err) {
			break
		}
		if first && errors.Is(err, errUnleased) {
			continue
		}
		if time.Now().After(deadline) || !beacon.Sleep(ctx, 100*time.Millisecond) {
			return d, err
		}
	}
	if d.state.Root != d.row.Root && d.state.Root != "" {
		// If this fails, the next comparison with the gateway repeats it.
		_ = s.store.SetEgressRoot(ctx, id, d.state.Root)
	}
	return d, nil
}

// enforce fails once for a gateway that had no lease. The policy must then be read again,
// since it may be that of a sandbox that has left the host meanwhile.
func (s *Service) enforce(ctx context.Context, host string, wanted hostapi.Egress) (hostapi.Enforced, error) {
	state, err := s.fleet.Gateway(host).Enforce(ctx, wanted)
	if state.Unleased {
		err = cmp.Or(s.leaseNow(ctx, host), errUnleased)
	}
	return state, err
}

var errUnleased = errors.New("the gateway had no lease")

func (s *Service) undelivered(d delivery, err error, advice string) error {
	s.log.Warn("cannot enforce a sandbox's policy", "sandbox", d.row.ID, "error", err)
	if d.row.Host == "" {
		return api.Problemf(api.CodeUnavailable, "the database is not answering; %s", advice)
	}
	return hostFailure(d.row.Host, err, advice)
}

// grant follows a delivery, and calls Vault only if the gateway needs it to. So
// Vault's outage holds no policy back. It reports whether the gateway has a token.
func (s *Service) grant(ctx context.Context, d delivery) bool {
	if !d.state.NeedsGrant {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	if s.store.NoteGrant(ctx, d.row.ID) != nil {
		return false
	}
	tenant := vaultTenant(store.Owner{Tenant: d.row.Tenant, UserID: d.row.UserID, Sandbox: d.row.ID})
	tenant.Ancestors = d.row.Ancestors
	grant, err := s.vault.Grant(ctx, tenant)
	if err != nil {
		return false
	}
	wanted := egressOf(d.row)
	wanted.Grant = grant.Reveal()
	state, err := s.enforce(ctx, d.row.Host, wanted)
	return err == nil && !state.NeedsGrant
}

func egressOf(row store.Egress) hostapi.Egress {
	egress := hostapi.Egress{
		Sandbox: row.Sandbox, Revision: row.Revision, Project: row.ProjectName, Root: row.Root,
		Allow: row.Network.Allow, Deny: row.Network.Deny, OrgCeiling: row.OrgCeiling, ProjectCeiling: row.ProjectCeiling,
	}
	for _, listed := range row.Network.Credentials {
		if c := narrowest(row.Credentials, listed); c != nil {
			egress.Credentials = append(egress.Credentials, hostapi.Credential{Name: c.Name, Scope: string(vaultScope(c.Owner)), Version: c.Version, Terms: c.Terms})
		}
	}
	if rules := row.Network.Headers; rules != nil {
		egress.Headers = &hostapi.Headers{HeaderRules: *rules, Scope: string(projectScope(row.Project)), Secrets: row.Secrets}
	}
	return egress
}

func vaultTenant(owner store.Owner) vaultinject.Tenant {
	return vaultinject.Tenant{Org: owner.Org, Project: int64(owner.Project), UserID: owner.UserID, Sandbox: owner.Sandbox}
}

func vaultScope(owner store.Owner) vaultinject.Scope { return vaultTenant(owner).Scope(owner.Kind()) }

// enforceWithin follows a change to a ceiling, or to the credential of that name.
func (s *Service) enforceWithin(owner store.Owner, credential string) error {
	return s.enforceAll(s.store.Affected(s.life, owner, credential))
}

// enforceAll gives each host its own queue, so one that is lost keeps nothing open on the others.
func (s *Service) enforceAll(byHost map[string][]string, err error) error {
	if err != nil {
		return err
	}
	deadline := time.Now().Add(enforcePatience)
	var hosts errgroup.Group
	for _, ids := range byHost {
		hosts.Go(func() error { return s.enforceOnHost(ids, deadline) })
	}
	return hosts.Wait()
}

func (s *Service) enforceOnHost(ids []string, deadline time.Time) error {
	var deliveries errgroup.Group
	deliveries.SetLimit(enforcesAtOnce)
	var failed atomic.Bool
	var ungranted sync.Map
	for _, id := range ids {
		deliveries.Go(func() error {
			if failed.Load() {
				// The leader sends the rest, and the caller need not wait for each to time out.
				return nil
			}
			d, err := s.deliver(s.life, id, deadline, bulkGuestWait)
			if err != nil {
				failed.Store(true)
				return s.undelivered(d, err, "the change is recorded, and that host will get it when it answers; repeat the call to be sure")
			}
			if d.state.NeedsGrant {
				ungranted.Store(id, d)
			}
			return nil
		})
	}
	err := deliveries.Wait()
	ctx, cancel := context.WithTimeout(s.life, enforcePatience)
	defer cancel()
	for _, d := range ungranted.Range {
		deliveries.Go(func() error { s.grant(ctx, d.(delivery)); return nil })
	}
	return cmp.Or(err, deliveries.Wait())
}

// connect gives a sandbox that is being created its network, whole or not at all.
func (s *Service) connect(ctx context.Context, id string) error {
	d, err := s.deliver(ctx, id, time.Now().Add(enforcePatience), createGuestWait)
	switch {
	case err != nil:
		return s.undelivered(d, err, "try again shortly")
	case d.ended():
		// Either its VM or its create has ended, which the caller finds out as for any race.
		return store.ErrConflict
	case d.state.Unprepared != "":
		return api.Problemf(api.CodeUnavailable, "the sandbox's network could not be set up: %s", d.state.Unprepared)
	case !s.grant(ctx, d):
		return api.Problemf(api.CodeUnavailable, "the sandbox's credentials need Vault, which is sealed or not answering; try again shortly")
	default:
		return nil
	}
}
