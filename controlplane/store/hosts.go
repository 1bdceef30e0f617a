package store

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// RecordHosts keeps what hosts have published.
func (s *Store) RecordHosts(ctx context.Context, listings []hostapi.Listing) error {
	return s.exec(ctx, `
		INSERT INTO hosts (name, listing) SELECT given->'meta'->>$2, given FROM jsonb_array_elements($1) given ORDER BY 1
		ON CONFLICT (name) DO UPDATE SET listing = excluded.listing, revision = DEFAULT WHERE hosts.listing <> excluded.listing`, listings, hostapi.MetaHost)
}

// HostsRevision differs whenever the result of Hosts does.
type HostsRevision struct{ Count, Sum int64 }

// HostsRevision costs far less than Hosts.
func (s *Store) HostsRevision(ctx context.Context) (HostsRevision, error) {
	return one[HostsRevision](ctx, s.db, ErrNotFound, `SELECT count(*), coalesce(sum(revision), 0)::bigint FROM hosts`)
}

// Hosts returns the listings by name, and the names of the hosts that are lost.
func (s *Store) Hosts(ctx context.Context) (listings map[string]hostapi.Listing, lost map[string]bool, _ error) {
	rows, err := all[struct {
		Name    string
		Listing hostapi.Listing
		Lost    bool
	}](ctx, s.db, `SELECT name, listing, lost FROM hosts`)
	listings, lost = map[string]hostapi.Listing{}, map[string]bool{}
	for _, row := range rows {
		if listings[row.Name] = row.Listing; row.Lost {
			lost[row.Name] = true
		}
	}
	return listings, lost, err
}

// Tenancy is a host's lease, as the record has it or is to have it.
type Tenancy struct {
	Host string `json:"host"`
	Lost bool   `json:"lost"`
	// Instant is zero if its gateway has not answered.
	Instant hostapi.Instant `json:"instant,omitzero"`
}

// Unrenewed lists the hosts whose gateways have not answered for so long.
func (s *Store) Unrenewed(ctx context.Context, span time.Duration) ([]Tenancy, error) {
	return all[Tenancy](ctx, s.db, `SELECT name, lost, instant FROM hosts WHERE renewed_at < now() - $1::interval`, span)
}

// NoteAnswers records that hosts are there, and allows each a lease from the instant that it
// named. An answer does not count if its host has been lost since it was asked.
func (s *Store) NoteAnswers(ctx context.Context, answers []Tenancy, lease time.Duration) (noted []Tenancy, _ error) {
	return all[Tenancy](ctx, s.db, `
		WITH answered AS (
			SELECT name, given.instant FROM hosts JOIN jsonb_to_recordset($1) given (host text, lost boolean, instant jsonb)
				ON host = name AND (given.lost OR NOT hosts.lost) ORDER BY name FOR NO KEY UPDATE OF hosts
		)
		UPDATE hosts SET heard_at = now(), lost = false, revision = CASE WHEN lost THEN nextval('host_revisions') ELSE revision END,
			instant = coalesce(answered.instant, hosts.instant), renewed_at = CASE WHEN answered.instant IS NULL THEN renewed_at ELSE now() END,
			lease_until = CASE WHEN answered.instant IS NULL THEN lease_until ELSE greatest(lease_until, now() + $2::interval) END
		FROM answered WHERE hosts.name = answered.name RETURNING hosts.name, lost, hosts.instant`, answers, lease)
}

// LoseHost fails the sandboxes of a host that no replica has heard for so long, and
// returns how many. ErrConflict means that one has.
func (s *Store) LoseHost(ctx context.Context, host string, silence time.Duration, reason string) (int, error) {
	failed, err := one[struct{ Count int }](ctx, s.db, ErrConflict, `
		WITH gone AS (
			UPDATE hosts SET lost = true, revision = CASE WHEN lost THEN revision ELSE nextval('host_revisions') END
			WHERE name = $1 AND heard_at < now() - $2::interval RETURNING name
		), ended AS (
			UPDATE sandboxes SET state = 'failed', reason = $3, step = step + 1, network_version = network_version + 1, source_id = NULL, plan = '{}', updated_at = now()
			WHERE host IN (SELECT name FROM gone) AND state NOT IN ('failed', 'deleting', 'deleted') AND slot_job <> '' AND NOT`+leavingFailure+`RETURNING slot_job
		), retired AS (
			UPDATE slots SET state = 'retired' WHERE job IN (SELECT slot_job FROM ended)
		)
		SELECT (SELECT count(*) FROM ended) FROM gone`, host, silence, reason)
	return failed.Count, err
}

// leavingFailure matches a failed sandbox that is being collected from its host, for a wake.
const leavingFailure = ` (state = 'suspending' AND plan @> '{"before": "failed"}') `

// LeaseLeft reports whether a host is lost, and if so for how long it may still carry traffic.
func (s *Store) LeaseLeft(ctx context.Context, host string) (lost bool, left time.Duration, _ error) {
	row, err := one[struct{ Left time.Duration }](ctx, s.db, ErrNotFound, `
		SELECT greatest(lease_until - now(), '0') FROM hosts WHERE name = $1 AND lost`, host)
	if errors.Is(err, ErrNotFound) {
		return false, 0, nil
	}
	return err == nil, row.Left, err
}

// ForgetHosts removes those of these lost hosts that no sandbox names any longer.
func (s *Store) ForgetHosts(ctx context.Context, names []string) error {
	return s.exec(ctx, `
		DELETE FROM hosts WHERE name = ANY ($1) AND lost AND lease_until < now()
			AND NOT EXISTS (SELECT FROM sandboxes WHERE host = name AND state <> 'deleted')
			AND NOT EXISTS (SELECT FROM sandboxes WHERE state = 'restoring' AND plan #>> '{left,host}' = name)`, names)
}

// HostUse is what the record has of one host.
type HostUse struct {
	Name                string
	HeardAt, LeaseUntil time.Time
	Sandboxes, Failed   int
}

// HostUses lists every host, by name.
func (s *Store) HostUses(ctx context.Context) ([]HostUse, error) {
	return all[HostUse](ctx, s.db, `
		SELECT name, heard_at, lease_until, count(id) FILTER (WHERE state <> 'failed'), count(id) FILTER (WHERE state = 'failed')
		FROM hosts LEFT JOIN sandboxes ON host = name AND state <> 'deleted' GROUP BY name ORDER BY name`)
}
