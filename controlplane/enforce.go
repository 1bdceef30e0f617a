package controlplane

import (
	"context"
	"errors"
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
	enforcesAtOnce  = 32
)

// gatewayError is a failure to reach a host's gateway, or its refusal.
type gatewayError struct {
	error
	host string
}

func (e gatewayError) Unwrap() error { return e.error }

// enforce sends a sandbox's current egress to its gateway. Vault is asked only
// afterwards, and only if the gateway needs a grant, so its outage delays no policy.
func (s *Service) enforce(ctx context.Context, id string) (state hostapi.Enforced, err error) {
	row, err := s.store.Egress(ctx, id)
	if err != nil {
		return state, err
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	gateway, wanted := s.fleet.Gateway(row.Host), egressOf(row)
	if state, err = gateway.Enforce(ctx, wanted); err != nil {
		return state, gatewayError{err, row.Host}
	}
	if state.Root != row.Root && state.Root != "" {
		// If this fails, the next comparison with the gateway repeats it.
		_ = s.store.SetEgressRoot(ctx, id, state.Root)
	}
	if !state.NeedsGrant || s.store.NoteGrant(ctx, id) != nil {
		return state, nil
	}
	if grant, err := s.vault.Grant(ctx, vaultTenant(store.Owner{Tenant: row.Tenant, UserID: row.UserID, Sandbox: id})); err == nil {
		wanted.Grant = grant.Reveal()
		if granted, err := gateway.Enforce(ctx, wanted); err == nil {
			state = granted
		}
	}
	return state, nil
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
	return egress
}

func vaultTenant(owner store.Owner) vaultinject.Tenant {
	return vaultinject.Tenant{Org: owner.Org, Project: int64(owner.Project), UserID: owner.UserID, Sandbox: owner.Sandbox}
}

func vaultScope(owner store.Owner) vaultinject.Scope { return vaultTenant(owner).Scope(owner.Kind()) }

// enforceBy repeats enforce until the deadline. A sandbox with no VM has no traffic,
// so that is success, with a zero state.
func (s *Service) enforceBy(ctx context.Context, deadline time.Time, id, advice string) (hostapi.Enforced, error) {
	for {
		state, err := s.enforce(ctx, id)
		if err == nil || errors.Is(err, store.ErrNotFound) || api.CodeOf(err) == api.CodeSandboxNotRunning {
			return state, nil
		}
		if time.Now().Before(deadline) && beacon.Sleep(ctx, 100*time.Millisecond) {
			continue
		}
		s.log.Warn("cannot enforce a sandbox's policy", "sandbox", id, "error", err)
		if failure, ok := errors.AsType[gatewayError](err); ok {
			return state, hostFailure(failure.host, failure.error, advice)
		}
		return state, api.Problemf(api.CodeUnavailable, "the database is not answering; %s", advice)
	}
}

// enforceAll carries on past a failure, so that one lost host keeps nothing open on the others.
func (s *Service) enforceAll(ctx context.Context, ids []string, advice string) error {
	deadline := time.Now().Add(enforcePatience)
	var group errgroup.Group
	group.SetLimit(enforcesAtOnce)
	for _, id := range ids {
		group.Go(func() error {
			_, err := s.enforceBy(ctx, deadline, id, advice)
			return err
		})
	}
	return group.Wait()
}

// enforceWithin follows a change to a ceiling, or to the credential of that name.
func (s *Service) enforceWithin(owner store.Owner, credential string) error {
	ids, err := s.store.Affected(s.life, owner, credential)
	if err != nil {
		return err
	}
	return s.enforceAll(s.life, ids, "the change is recorded, and that host will get it when it answers; repeat the call to be sure")
}

// connect gives a sandbox that is being created its network, whole or not at all.
func (s *Service) connect(ctx context.Context, id string) (hostapi.Revision, error) {
	state, err := s.enforceBy(ctx, time.Now().Add(enforcePatience), id, "try again shortly")
	switch {
	case err != nil:
	case state.Sandbox.ID == "":
		// Either its VM or its create has ended, which the caller finds out as for any race.
		err = store.ErrConflict
	case state.Unprepared != "":
		err = api.Problemf(api.CodeUnavailable, "the sandbox's network could not be set up: %s", state.Unprepared)
	case state.NeedsGrant:
		err = api.Problemf(api.CodeUnavailable, "the sandbox's credentials need Vault, which is sealed or not answering; try again shortly")
	}
	return state.Revision, err
}

// catchUp follows a create, since a change to a ceiling or a credential passes over
// sandboxes that are not yet running.
func (s *Service) catchUp(ctx context.Context, id string, enforced hostapi.Revision) {
	if row, err := s.store.Egress(ctx, id); err == nil && enforced.Before(row.Revision) {
		s.repair(id)
	}
}
