package controlplane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	// batchesPerPass lets a busy host's collection end, and the other hosts' go on.
	batchesPerPass = 32
	// freshnessPatience is how long a search waits for a sandbox's latest events.
	freshnessPatience = time.Second
	searchTimeout     = 10 * time.Second
)

// Audit searches the log of the caller's project, or of another that it manages, newest first.
func (s *Service) Audit(ctx context.Context, caller Caller, filter api.AuditFilter) (api.Page[api.AuditEvent], error) {
	page := api.Page[api.AuditEvent]{Items: []api.AuditEvent{}}
	before := moment{At: cmp.Or(filter.Until, newest().At)}
	if err := cmp.Or(checkText("user_id", filter.UserID), checkText("credential", filter.Credential), checkText("actor", filter.Actor), readCursor(filter.Cursor, &before)); err != nil {
		return page, err
	}
	if filter.Project != "" {
		// Or an admin could hide what was done in a project by deleting it.
		tenant, err := s.tenantWithin(ctx, caller, store.Sight{Tenant: caller.sight(), Deleted: true}, filter.Organisation, filter.Project)
		if err != nil {
			return page, err
		}
		caller.Tenant = tenant
	} else if filter.Organisation != "" {
		return page, invalid("give a project with the organisation; each project's log has its organisation's changes too")
	}
	if filter.Host != "" {
		host, err := policy.ParseHost(filter.Host)
		if err != nil {
			return page, invalid("host: %v", err)
		}
		filter.Host = host.String()
	}
	if filter.Sandbox != "" {
		row, err := s.owned(ctx, caller, filter.Sandbox)
		if err != nil {
			return page, err
		}
		if row.Network != nil && row.Host != "" && filter.Cursor == "" {
			s.freshen(ctx, row.Host, s.collectAudit)
		}
	}
	search, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	events, err := s.store.AuditEvents(search, caller.Tenant, filter, before.At, before.ID, filter.Limit+1)
	if err != nil && search.Err() != nil {
		return page, invalid("the search took over %v; narrow it with since and until, or to a sandbox", searchTimeout)
	}
	if len(events) > filter.Limit {
		events = events[:filter.Limit]
		before.At, before.ID = events[len(events)-1].At, events[len(events)-1].ID
		page.NextCursor = writeCursor(before)
	}
	for _, event := range events {
		event.At = event.At.UTC()
		page.Items = append(page.Items, event)
	}
	return page, err
}

// freshen collects from a gateway for a reader. Readers of one host take turns, or they would
// all store the same batch. If the gateway does not answer, the record is all there is.
func (s *Service) freshen(ctx context.Context, host string, collect func(context.Context, string) error) {
	ctx, cancel := context.WithTimeout(ctx, freshnessPatience)
	defer cancel()
	stored, _ := s.freshening.LoadOrStore(host, semaphore.NewWeighted(1))
	if turn := stored.(*semaphore.Weighted); turn.Acquire(ctx, 1) == nil {
		defer turn.Release(1)
		_ = collect(ctx, host)
	}
}

// collectAudit moves a gateway's events to the record, and its traffic when it asks. The gateway
// keeps a batch until the next call names it, so a crash between the two stores it again.
func (s *Service) collectAudit(ctx context.Context, host string) error {
	stored := ""
	for range batchesPerPass {
		batch, err := s.fleet.Gateway(host).Audit(ctx, stored)
		if err != nil {
			return err
		}
		if err = s.store.AddAuditEvents(ctx, host, batch.Events); batch.Traffic {
			err = errors.Join(err, s.collectTraffic(ctx, host))
		}
		if err != nil || batch.Name == "" {
			return err
		}
		stored = batch.Name
	}
	return nil
}

func (s *Service) expireAudit(ctx context.Context) error {
	if s.auditRetention == 0 {
		return nil
	}
	return errors.Join(s.store.ExpireAuditEvents(ctx, s.auditRetention), s.store.ExpireTraffic(ctx, s.auditRetention))
}
