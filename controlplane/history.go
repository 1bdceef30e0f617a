package controlplane

import (
	"cmp"
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// UsageHistory reads what the caller's project or organisation has used, or another that it manages.
func (s *Service) UsageHistory(ctx context.Context, caller Caller, query api.UsageQuery) (history api.UsageHistory, _ error) {
	tenant, err := s.tenantOfHistory(ctx, caller, query)
	if err != nil {
		return history, err
	}
	search, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	history.Items, err = s.store.UsageBetween(search, tenant, func(now time.Time) ([]time.Time, error) {
		bounds, err := periodBounds(query, now)
		if err == nil {
			history.Since, history.Until = bounds[0], bounds[len(bounds)-1]
		}
		return bounds, err
	})
	if err != nil && search.Err() != nil {
		return history, api.Problemf(api.CodeUnavailable, "reading the history took over %v; try again, with a later since or for one project", searchTimeout)
	}
	total := api.Period{Start: history.Since}
	for _, period := range history.Items {
		total.SandboxSeconds += period.SandboxSeconds
		total.VCPUSeconds += period.VCPUSeconds
		total.MemoryMBSeconds += period.MemoryMBSeconds
		total.StoredByteSeconds += period.StoredByteSeconds
		total.EgressSentBytes += period.EgressSentBytes
		total.EgressReceivedBytes += period.EgressReceivedBytes
	}
	history.Total = total
	return history, err
}

// tenantOfHistory finds deleted tenants too, which have yet to be billed.
func (s *Service) tenantOfHistory(ctx context.Context, caller Caller, query api.UsageQuery) (store.Tenant, error) {
	whole := query.Scope == api.ScopeOrg
	switch {
	case whole && query.Project != "":
		return store.Tenant{}, invalid("scope=org is all of an organisation's projects; leave out either that or the project")
	case !whole && query.Project == "" && query.Organisation != "":
		return store.Tenant{}, invalid("give a project with the organisation, or scope=org for all of its projects")
	case !whole && query.Project == "":
		return caller.Tenant, nil
	default:
		return s.tenantWithin(ctx, caller, store.Sight{Tenant: caller.sight(), Deleted: true}, query.Organisation, query.Project)
	}
}

// periodBounds returns the start of each period, and then the end of the last.
func periodBounds(query api.UsageQuery, now time.Time) ([]time.Time, error) {
	if !query.Since.IsZero() && !query.Until.IsZero() && !query.Since.Before(query.Until) {
		return nil, invalid("since must be before until")
	}
	until := now
	if asked := query.Until.Add(time.Hour - 1).Truncate(time.Hour).UTC(); !query.Until.IsZero() && asked.Before(now) {
		until = asked
	}
	since := query.Since.Truncate(time.Hour).UTC()
	if query.Since.IsZero() {
		// An until at midnight on the 1st means the month that it ends.
		last := until.Add(-1)
		since = time.Date(last.Year(), last.Month(), 1, 0, 0, 0, 0, time.UTC)
	}
	if since.Year() < 1970 || since.Year() > 9999 {
		return nil, invalid("since and until must be in the years 1970 to 9999")
	}
	step, bounds := cmp.Or(query.Step, api.UsageByDay), []time.Time{since}
	for at := since; at.Before(until); bounds = append(bounds, at) {
		if len(bounds) > api.MaxPeriods {
			return nil, invalid("that is over %d periods of one %s; ask for a longer step, or less time", api.MaxPeriods, step)
		}
		if at = nextPeriod(at, step); at.After(until) {
			at = until
		}
	}
	return bounds, nil
}

func nextPeriod(at time.Time, step api.UsageStep) time.Time {
	switch step {
	case api.UsageByHour:
		return at.Add(time.Hour)
	case api.UsageByMonth:
		return time.Date(at.Year(), at.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	default:
		return time.Date(at.Year(), at.Month(), at.Day()+1, 0, 0, 0, 0, time.UTC)
	}
}
