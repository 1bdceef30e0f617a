package store

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
)

const maxPortTokens = 1000

// PortToken describes a token. Its secret is not stored.
type PortToken struct {
	ID                   string
	CreatedAt, ExpiresAt time.Time
}

// liveToken holds for a row t of port_tokens that still opens its port.
const liveToken = ` (t.expires_at > now() AND NOT EXISTS (SELECT FROM api_keys k WHERE k.id = t.key_id AND NOT` + keyWorks + `)) `

func noPortToken(ref PortRef, id string) error {
	return api.Problemf(api.CodeNotFound, "port %d of sandbox %s has no token %q; it may have expired or been revoked", ref.Number, ref.Sandbox, id)
}

// CreatePortToken makes a token for the key that is change's actor. For an attempt that it
// has seen, it gives that one's token a second secret.
func (s *Store) CreatePortToken(ctx context.Context, ref PortRef, id string, ttl time.Duration, attempt Attempt, change Change) (token PortToken, secret string, err error) {
	random := make([]byte, 24)
	_, _ = rand.Read(random)
	secret = keyPrefix + "port_" + hex.EncodeToString(random)
	insert := func(tx pgx.Tx, id, values string, args ...any) (err error) {
		if err = makeRoomForToken(ctx, tx, ref); err == nil {
			token, err = one[PortToken](ctx, tx, noPortToken(ref, id), `
				INSERT INTO port_tokens (hash, id, sandbox_id, port, key_id, created_at, expires_at)
				SELECT $1, $2, $3, $4, `+values+` RETURNING id, created_at, expires_at`,
				append([]any{hashKey(secret), id, ref.Sandbox, ref.Number}, args...)...)
		}
		return err
	}
	err = s.keyed(ctx, attempt, id, func(tx pgx.Tx) error {
		if err := insert(tx, id, `$5, now(), now() + $6::interval`, change.Actor, ttl); err != nil {
			return err
		}
		return change.record(ctx, tx)
	})
	if errors.Is(err, ErrRepeated) {
		var first Outcome
		if first, err = s.Recall(ctx, attempt); err == nil {
			err = explain(pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
				return insert(tx, first.Subject, `key_id, created_at, expires_at FROM port_tokens WHERE id = $2 AND sandbox_id = $3 AND port = $4 LIMIT 1`)
			}))
		}
	}
	return token, secret, err
}

func makeRoomForToken(ctx context.Context, tx pgx.Tx, ref PortRef) error {
	if err := lockPort(ctx, tx, ref); err != nil {
		return err
	}
	_, err := one[struct{}](ctx, tx, api.Problemf(api.CodeTooLarge, "port %d has %d live tokens, which is the limit; revoke some, or make them shorter-lived", ref.Number, maxPortTokens), `
		WITH dead AS (DELETE FROM port_tokens t WHERE sandbox_id = $1 AND port = $2 AND NOT`+liveToken+`)
		SELECT FROM port_tokens t WHERE sandbox_id = $1 AND port = $2 AND`+liveToken+`HAVING count(*) < $3`, ref.Sandbox, ref.Number, maxPortTokens)
	return err
}

// PortTokens lists a port's live tokens, newest first.
func (s *Store) PortTokens(ctx context.Context, ref PortRef) ([]PortToken, error) {
	return all[PortToken](ctx, s.db, `
		SELECT DISTINCT id, created_at, expires_at FROM port_tokens t
		WHERE sandbox_id = $1 AND port = $2 AND`+liveToken+`ORDER BY created_at DESC, id`, ref.Sandbox, ref.Number)
}

// RevokePortToken does nothing for an attempt that it has seen.
func (s *Store) RevokePortToken(ctx context.Context, ref PortRef, id string, attempt Attempt, change Change) error {
	return s.removeOnce(ctx, ref, attempt, change, noPortToken(ref, id), `DELETE FROM port_tokens WHERE sandbox_id = $1 AND port = $2 AND id = $3 RETURNING port`, id)
}

// PortAccess is a port as the holder of a secret finds it.
type PortAccess struct {
	// Settings is nil unless the port has been exposed by itself.
	Settings *api.ExposePort
	AllPorts *api.AllPorts
	Deleted  bool
	// Until is nil unless the secret is a live token of this port, or a standing one of its sandbox.
	Until *time.Time
}

// PortAccess also takes the id of a standing token that the secret has been found to stand for.
// ErrNotFound means that there is no such sandbox.
func (s *Store) PortAccess(ctx context.Context, ref PortRef, secret, standing string) (PortAccess, error) {
	return one[PortAccess](ctx, s.db, ErrNotFound, `
		SELECT (SELECT settings FROM ports WHERE sandbox_id = $1 AND port = $2), all_ports, state IN ('deleting', 'deleted'), coalesce(
			(SELECT expires_at FROM port_tokens t WHERE hash = $3 AND t.sandbox_id = $1 AND t.port = $2 AND`+liveToken+`),
			(SELECT coalesce(k.expires_at, now() + interval '1 year') FROM api_keys k
				WHERE k.sandbox_id = $1 AND k.standing AND (k.hash = $3 OR k.id = $4) AND`+keyWorks+`LIMIT 1))
		FROM sandboxes WHERE id = $1`, ref.Sandbox, ref.Number, hashKey(secret), standing)
}
