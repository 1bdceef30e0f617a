package store

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	keyPrefix   = "yurt_"
	tokenPrefix = keyPrefix + "sbx_"
	// e2bPrefix is another spelling of keyPrefix, for the E2B SDKs that insist on it.
	e2bPrefix   = "e2b_"
	secretBytes = 24

	// These count only the ones that still work.
	maxKeysInProject   = 1000
	maxTokensInSandbox = 100

	keyDescription = `SELECT k.id, o.name, p.name, k.name, k.role, coalesce(k.sandbox_id, ''), k.requests_per_minute, k.created_by,
		k.created_at, k.expires_at, k.revoked_at` + keyWithTenant
	keyWithTenant = ` FROM api_keys k JOIN projects p ON p.id = k.project_id JOIN organisations o ON o.id = p.organisation_id `
	// keysWithin takes a Tenant as $1 and $2, in which 0 is any.
	keysWithin = ` k.sandbox_id IS NULL AND $1::bigint IN (0, o.id) AND $2::bigint IN (0, p.id) `
)

func bareKey(secret string) string { return strings.TrimPrefix(secret, keyPrefix) }

// IsToken reports whether a secret has the form of a sandbox's token.
func IsToken(secret string) bool {
	return strings.HasPrefix(secret, tokenPrefix) && len(secret) == len(tokenPrefix)+2*secretBytes
}

// standardKey undoes api.E2BKey. Tokens have no second spelling.
func standardKey(secret string) string {
	if bare, ok := strings.CutPrefix(secret, e2bPrefix); ok && !strings.Contains(bare, "_") {
		return keyPrefix + bare
	}
	return secret
}

// A fast hash is enough, since a key is 192 random bits and cannot be guessed.
func hashKey(secret string) []byte {
	sum := sha256.Sum256([]byte(bareKey(secret)))
	return sum[:]
}

// Grant is what a new key or token may do, and for how long.
type Grant struct {
	Name string
	Role api.Role
	// TTL is 0 for as long as its maker lasts.
	TTL time.Duration
	// These are a token's.
	Sandbox           string
	RequestsPerMinute *int64
	// Derive, if set, makes a standing token: one whose secret is a function of its id.
	Derive func(id string) []byte
}

func (g Grant) check() error {
	if g.Name == "" && g.Sandbox == "" || utf8.RuneCountInString(g.Name) > 128 || g.Name != strings.TrimSpace(g.Name) ||
		!utf8.ValidString(g.Name) || strings.ContainsFunc(g.Name, unicode.IsControl) {
		return api.Problemf(api.CodeInvalidRequest, "the name must be 1 to 128 characters, with no control character and no space at either end")
	}
	if g.Sandbox == "" && !g.Role.AtLeast(api.RoleViewer) {
		return api.Problemf(api.CodeInvalidRequest, "the role is %q, and must be viewer, member, admin or operator", g.Role)
	}
	if g.TTL < 0 {
		return api.Problemf(api.CodeInvalidRequest, "the time to live cannot be negative")
	}
	return nil
}

// NewKey asks for an API key on behalf of someone who has the database.
type NewKey struct {
	Organisation, Project, Name string
	// Role defaults to member.
	Role api.Role
	// TTL is 0 for ever.
	TTL time.Duration
	// Actor is who asks, for the audit log.
	Actor string
}

// CreateKey makes a key, and its organisation and project if they are new. This
// is the only time that the secret is known.
func (s *Store) CreateKey(ctx context.Context, key NewKey) (id, secret string, err error) {
	grant := Grant{Name: key.Name, Role: cmp.Or(key.Role, api.RoleMember), TTL: key.TTL}
	if err := grant.check(); err != nil {
		return "", "", err
	}
	tenant, err := s.ensureTenant(ctx, key.Organisation, key.Project)
	if err != nil {
		return "", "", err
	}
	issued, err := s.Issue(ctx, Identity{KeyID: key.Actor}, tenant, grant, Attempt{})
	return issued.ID, issued.Secret, err
}

// Issue makes a key or a token that expires no later than its maker. A repeated attempt
// gets the same one. Its secret is still not stored: it is derived from the maker's own
// and from a nonce that is forgotten with the idempotency key.
func (s *Store) Issue(ctx context.Context, maker Identity, tenant Tenant, grant Grant, attempt Attempt) (issued api.IssuedKey, err error) {
	if err := grant.check(); err != nil {
		return issued, err
	}
	if maker.seed == "" {
		// The database alone would then give the secret away.
		attempt = Attempt{}
	}
	kind, prefix, action := "k", keyPrefix, "key.create"
	if grant.Sandbox != "" {
		kind, prefix, action = "t", tokenPrefix, "token.create"
	}
	derive := func(subject string) (id, secret string) {
		id, _, _ = strings.Cut(subject, " ")
		if grant.Derive != nil {
			return id, StandingSecret(grant.Derive(id))
		}
		mac := hmac.New(sha256.New, []byte(maker.seed))
		mac.Write([]byte(subject))
		return id, prefix + hex.EncodeToString(mac.Sum(nil)[:secretBytes])
	}
	subject := NewID(kind) + " " + rand.Text() + rand.Text()
	id, secret := derive(subject)
	err = s.keyed(ctx, attempt, subject, func(tx pgx.Tx) error {
		if err := makeRoomForKey(ctx, tx, tenant.Project, grant.Sandbox); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `
			INSERT INTO api_keys (id, project_id, name, hash, role, sandbox_id, requests_per_minute, created_by, standing, expires_at)
			VALUES ($1, $2, $3, $4, $5, nullif($6, ''), $7, $8, $10, least(now() + nullif($9::interval, '0'), (SELECT expires_at FROM api_keys WHERE id = $8)))`,
			id, tenant.Project, grant.Name, hashKey(secret), grant.Role, grant.Sandbox, grant.RequestsPerMinute, maker.KeyID, grant.TTL, grant.Derive != nil); err != nil {
			return err
		}
		detail := fmt.Sprintf("%s, named %q, as %s", id, grant.Name, grant.Role)
		return Change{Tenant: tenant, Actor: maker.KeyID, Action: action, Detail: detail, Sandbox: grant.Sandbox}.record(ctx, tx)
	})
	if errors.Is(err, ErrRepeated) {
		var earlier Outcome
		earlier, err = s.Recall(ctx, attempt)
		id, secret = derive(earlier.Subject)
	}
	if err != nil {
		return issued, err
	}
	issued.Key, err = s.Key(ctx, id)
	issued.Secret = secret
	return issued, err
}

// makeRoomForKey locks the new key's project, or the new token's sandbox, and refuses one too many.
func makeRoomForKey(ctx context.Context, tx pgx.Tx, project ProjectID, sandbox string) error {
	gone, lock, owner := errProjectDeleted, `SELECT FROM projects WHERE id = $1 AND deleted_at IS NULL`, any(project)
	its, limit, what := `k.project_id = $1 AND k.sandbox_id IS NULL`, maxKeysInProject, "a project can have %d keys"
	if sandbox != "" {
		gone = api.Problemf(api.CodeSandboxNotRunning, "sandbox %s has been deleted", sandbox)
		lock, owner = `SELECT FROM sandboxes WHERE id = $1 AND state NOT IN ('deleting', 'deleted')`, sandbox
		its, limit, what = `k.sandbox_id = $1`, maxTokensInSandbox, "a sandbox can have %d tokens"
	}
	if _, err := one[struct{}](ctx, tx, gone, lock+` FOR NO KEY UPDATE`, owner); err != nil {
		return err
	}
	_, err := one[struct{}](ctx, tx, api.Problemf(api.CodeQuotaExceeded, what+"; revoke one", limit),
		`SELECT FROM api_keys k WHERE `+its+` AND`+keyWorks+`HAVING count(*) < $2`, owner, limit)
	return err
}

func keyNotFound(id string) error {
	return api.Problemf(api.CodeKeyNotFound, "there is no key or token with the id %q; `yurt key ls` and `yurt token ls` show the ids", withoutSecret(id))
}

// withoutSecret is for an id that may be a key, pasted by mistake.
func withoutSecret(id string) string {
	if strings.HasPrefix(standardKey(id), keyPrefix) {
		return keyPrefix + "…"
	}
	return id
}

func describeKeys(ctx context.Context, db querier, where string, args ...any) ([]api.Key, error) {
	keys, err := all[api.Key](ctx, db, keyDescription+`WHERE`+where, args...)
	for i := range keys {
		for _, at := range []*time.Time{&keys[i].CreatedAt, keys[i].ExpiresAt, keys[i].RevokedAt} {
			if at != nil {
				*at = at.UTC()
			}
		}
	}
	return keys, err
}

func (s *Store) describeKey(ctx context.Context, id, where string, args ...any) (api.Key, error) {
	keys, err := describeKeys(ctx, s.db, where, args...)
	return first(keys, err, keyNotFound(id))
}

// Key finds a key or a token whatever its tenant.
func (s *Store) Key(ctx context.Context, id string) (api.Key, error) {
	return s.describeKey(ctx, id, ` k.id = $1`, id)
}

// KeyWithin finds one of a tenant's keys, or with the zero Tenant anyone's.
func (s *Store) KeyWithin(ctx context.Context, tenant Tenant, id string) (api.Key, error) {
	return s.describeKey(ctx, id, keysWithin+`AND k.id = $3`, tenant.Org, tenant.Project, id)
}

// Keys lists a tenant's keys, or with the zero Tenant everyone's, newest first from just before the given one.
func (s *Store) Keys(ctx context.Context, tenant Tenant, before time.Time, beforeID string, limit int) ([]api.Key, error) {
	return describeKeys(ctx, s.db, keysWithin+`AND (k.created_at, k.id) < ($3, $4) ORDER BY k.created_at DESC, k.id DESC LIMIT $5`,
		tenant.Org, tenant.Project, before, beforeID, limit)
}

// Tokens lists a sandbox's tokens that still work, newest first.
func (s *Store) Tokens(ctx context.Context, sandbox string) ([]api.Key, error) {
	return describeKeys(ctx, s.db, ` k.sandbox_id = $1 AND`+keyWorks+`ORDER BY k.created_at DESC`, sandbox)
}

// Revoke ends a sandbox's token, or with "" a key and the tokens that it made. It may be repeated.
func (s *Store) Revoke(ctx context.Context, sandbox, id, actor string) error {
	change := Change{Actor: actor, Action: "key.revoke", Detail: id, Sandbox: sandbox}
	if sandbox != "" {
		change.Action = "token.revoke"
	}
	return s.audited(ctx, &change, func(tx pgx.Tx) (err error) {
		change.Tenant, err = one[Tenant](ctx, tx, keyNotFound(id), `
			UPDATE api_keys k SET revoked_at = coalesce(revoked_at, now()) FROM projects p
			WHERE k.id = $1 AND coalesce(k.sandbox_id, '') = $2 AND p.id = k.project_id RETURNING p.organisation_id, p.id`, id, sandbox)
		return err
	})
}

// ForgetEnded drops the tokens that no longer work, a day after they were made, and the
// allowances that are full. A repeat of the call that made a token needs it until then.
func (s *Store) ForgetEnded(ctx context.Context) error {
	return cmp.Or(
		s.exec(ctx, `DELETE FROM api_keys k WHERE sandbox_id IS NOT NULL AND created_at < now() - interval '25 hours' AND NOT`+keyWorks),
		s.exec(ctx, `DELETE FROM allowances WHERE owner IN (SELECT owner FROM allowances WHERE full_at < now() FOR UPDATE SKIP LOCKED)`),
	)
}
