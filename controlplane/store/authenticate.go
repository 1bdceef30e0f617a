package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// Two of the reasons that Ended gives.
const (
	KeyUnknown          = "is unknown"
	KeyEndedWithSandbox = "has ended with its sandbox"
)

const (
	// whyKeyEnded is '' while the key or token k works.
	whyKeyEnded = ` CASE
		WHEN k.revoked_at IS NOT NULL THEN 'has been revoked'
		WHEN k.expires_at <= now() THEN 'has expired'
		WHEN k.sandbox_id IS NULL THEN ''
		WHEN EXISTS (SELECT FROM sandboxes WHERE id = k.sandbox_id AND state IN ('deleting', 'deleted')) THEN '` + KeyEndedWithSandbox + `'
		WHEN EXISTS (SELECT FROM api_keys maker WHERE maker.id = k.created_by AND maker.revoked_at IS NOT NULL) THEN 'has been revoked with the key that made it'
		ELSE '' END `
	keyWorks = ` (` + whyKeyEnded + `= '') `

	// administrationPerMinute is what an organisation's admins have beside its limit.
	administrationPerMinute = 600
)

// Identity is whose an API key or a token is. Work that acts for a project needs only
// Tenant and KeyID.
type Identity struct {
	Tenant
	KeyID string
	Role  api.Role
	// Sandbox is set for a token.
	Sandbox string
	// Remaining is how long it had to live when it was checked, and 0 for ever.
	Remaining time.Duration
	// MemoryQuotaMB is the lower of its project's and its organisation's, if they have one.
	MemoryQuotaMB *int64

	// seed is known only to whoever has the key.
	seed string
}

// Meter says what a request counts against.
type Meter int

// The meters.
const (
	// Ordinary counts against the limits of a token, its project and its organisation.
	Ordinary Meter = iota
	// Administration lets an admin revoke a key that is using up the ordinary allowance.
	// For a key below admin it is Ordinary.
	Administration
	// Unmetered is for a request that has been counted.
	Unmetered
)

// RateLimited is a refusal that says how long to wait.
type RateLimited struct {
	*api.Problem
	Wait time.Duration
}

func (r RateLimited) Unwrap() error { return r.Problem }

// KeyEnded is the refusal of a key or a token, with one of the reasons that Ended gives.
func KeyEnded(why string) error {
	return api.Problemf(api.CodeUnauthorized, "the API key or token %s", why)
}

// Authenticate refuses a key or a token that is unknown or no longer works.
func (s *Store) Authenticate(ctx context.Context, secret string) (Identity, error) {
	return s.Admit(ctx, secret, Unmetered)
}

// Admit authenticates and counts a request, in one round trip that writes nothing unless
// there is a limit. Tokens can drain only half of an allowance that they share with keys,
// so that an agent cannot lock out whoever would stop it.
func (s *Store) Admit(ctx context.Context, secret string, meter Meter) (Identity, error) {
	// Previews know a key by its prefix, and keep it from guests.
	if secret = standardKey(secret); !strings.HasPrefix(secret, keyPrefix) {
		return Identity{}, KeyEnded(KeyUnknown)
	}
	identity, err := s.admitHash(ctx, hashKey(secret), meter)
	if err == nil {
		seed := sha256.Sum256([]byte("seed " + bareKey(secret)))
		identity.seed = string(seed[:])
	}
	return identity, err
}

// AdmitKeyID is Admit for a request that has proved by other means that it acts for a key.
func (s *Store) AdmitKeyID(ctx context.Context, id string) (Identity, error) {
	key, err := one[struct{ Hash []byte }](ctx, s.db, KeyEnded(KeyUnknown), `SELECT hash FROM api_keys WHERE id = $1`, id)
	if err != nil {
		return Identity{}, err
	}
	return s.admitHash(ctx, key.Hash, Ordinary)
}

func (s *Store) admitHash(ctx context.Context, hash []byte, meter Meter) (Identity, error) {
	row, err := one[struct {
		Identity
		Ended string
		Rates []*int64
		Spent int
		Wait  time.Duration
	}](ctx, s.db, KeyEnded(KeyUnknown), `
		WITH found AS MATERIALIZED (
			SELECT o.id AS org, p.id AS project, k.id, k.role, k.sandbox_id, k.expires_at,`+whyKeyEnded+`AS ended,
				least((p.quota->>'memory_mb')::bigint, (o.quota->>'memory_mb')::bigint) AS memory,
				CASE WHEN NOT $3 OR k.role NOT IN ('admin', 'operator') THEN
					ARRAY[k.requests_per_minute, (p.quota->>'requests_per_minute')::bigint, (o.quota->>'requests_per_minute')::bigint, NULL]
				WHEN k.role = 'admin' AND (p.quota || o.quota) ? 'requests_per_minute' THEN ARRAY[NULL, NULL, NULL, $4::bigint] END AS rates,
				CASE k.role WHEN 'sandbox' THEN 0.5 ELSE 1 END AS share
			`+keyWithTenant+`WHERE k.hash = $1
		)
		SELECT org, project, id, role, coalesce(sandbox_id, ''), coalesce(expires_at - now(), '0'), memory, ended, rates, spent, wait
		FROM found, spend_request(ARRAY[id, 'project ' || project, 'organisation ' || org, 'admins ' || org],
			CASE WHEN $2 AND ended = '' THEN rates END, ARRAY[1, share, share, 1])`,
		hash, meter != Unmetered, meter == Administration, administrationPerMinute)
	// Here, so that the log says whose key was refused too.
	requestlog.NoteCaller(ctx, int64(row.Project), row.KeyID)
	requestlog.NoteSandbox(ctx, row.Sandbox)
	switch {
	case err != nil:
		return Identity{}, err
	case row.Ended != "":
		return Identity{}, KeyEnded(row.Ended)
	case row.Spent > 0:
		whose := []string{"the token", "the project", "the organisation", "the organisation's administration"}[row.Spent-1]
		detail := fmt.Sprintf("%s is over its limit of %d requests a minute", whose, *row.Rates[row.Spent-1])
		return Identity{}, RateLimited{api.Problemf(api.CodeRateLimited, "%s; slow down, and wait as Retry-After says", detail), row.Wait}
	}
	return row.Identity, nil
}

// Ended gives, for those of the keys and tokens that no longer work, the reason.
func (s *Store) Ended(ctx context.Context, ids []string) (map[string]string, error) {
	rows, err := all[struct{ ID, Why string }](ctx, s.db, `
		SELECT given, CASE WHEN k.id IS NULL THEN '`+KeyUnknown+`' ELSE`+whyKeyEnded+`END FROM unnest($1::text[]) given LEFT JOIN api_keys k ON k.id = given`, ids)
	ended := map[string]string{}
	for _, row := range rows {
		if row.Why != "" {
			ended[row.ID] = row.Why
		}
	}
	return ended, err
}
