package vaultinject

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// lease is a dynamic secret that one sandbox holds.
type lease struct {
	id        string
	reference api.VaultReference
	value     Secret
	token     *token
	// margin is how long before its end it is replaced.
	margin time.Duration
	ends   atomic.Pointer[time.Time]
	// life ends when the lease is dropped, which revokes it.
	life context.Context
	drop context.CancelFunc
	// expiry drops it when the credential expires, even if no request comes.
	expiry *time.Timer
}

// hold renews a new lease until it runs out, its entry is dropped or the credential expires.
func (s *Session) hold(t *token, e *entry, r *reading, reply *vault.Secret, began time.Time) *lease {
	ttl := seconds(reply.LeaseDuration)
	l := &lease{id: reply.LeaseID, reference: *r.terms.Vault, value: r.value, token: t, margin: ttl / 4}
	l.ends.Store(new(began.Add(ttl)))
	l.life, l.drop = context.WithCancel(e.life)
	l.expiry = time.AfterFunc(untilExpiry(r.terms), l.drop)
	go func() {
		defer l.expiry.Stop()
		defer l.drop()
		timing := s.injector.timing
		for reply.Renewable && !l.retiring() && beacon.Sleep(l.life, time.Until(*l.ends.Load())/3) {
			if err := l.renew(timing); err != nil && l.life.Err() == nil {
				s.injector.log.Warn("cannot renew a credential's lease", "scope", e.scope, "credential", e.name, "error", err)
			}
		}
		if !beacon.Sleep(l.life, time.Until(*l.ends.Load())) {
			l.revoke(timing)
		}
	}()
	return l
}

// remaining is not positive once the lease has ended or been dropped.
func (l *lease) remaining() time.Duration {
	if l.life.Err() != nil {
		return 0
	}
	return time.Until(*l.ends.Load())
}

// retiring is true near the end, which renewal stops putting off at the maximum TTL.
func (l *lease) retiring() bool { return l.remaining() <= l.margin }

// granted asks whether the token could still read the path, without making a new secret.
func (l *lease) granted(ctx context.Context) (bool, error) {
	capabilities, err := l.token.client.Sys().CapabilitiesSelfWithContext(ctx, l.reference.Path)
	return slices.Contains(capabilities, "read"), err
}

// stands is false once an operator has revoked the path or the lease.
func (l *lease) stands(ctx context.Context) (bool, error) {
	if granted, err := l.granted(ctx); !granted {
		return false, err
	}
	_, err := l.token.client.Sys().LookupWithContext(ctx, l.id)
	if statusOf(err) == http.StatusBadRequest {
		return false, nil
	}
	return err == nil, err
}

func (l *lease) renew(timing timing) error {
	ctx, cancel := context.WithTimeout(l.life, timing.mint)
	defer cancel()
	// Vault itself would go on renewing a lease whose path has been revoked.
	if granted, err := l.granted(ctx); err != nil {
		return err
	} else if !granted {
		l.drop()
		return nil
	}
	began := time.Now()
	reply, err := l.token.client.Sys().RenewWithContext(ctx, l.id, 0)
	if err == nil && reply != nil {
		l.ends.Store(new(began.Add(seconds(reply.LeaseDuration))))
	}
	return err
}

// revoke keeps trying until the lease or its token ends, either of which does the job.
func (l *lease) revoke(timing timing) {
	trying, stop := context.WithDeadline(l.token.life, *l.ends.Load())
	defer stop()
	for pause := timing.retry; trying.Err() == nil; pause = min(2*pause, time.Minute) {
		ctx, cancel := context.WithTimeout(trying, timing.mint)
		err := l.token.client.Sys().RevokeWithContext(ctx, l.id)
		cancel()
		if err == nil || !beacon.Sleep(trying, pause) {
			return
		}
	}
}
