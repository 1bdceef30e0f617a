package controlplane

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	maxSigners = 200_000
	// maxSearches are waiting or under way. One runs at a time, so strangers cannot take more than a core.
	maxSearches = 256
	// signersLife is how long tokens that have ended are still tried.
	signersLife = 5 * time.Minute
	// commitLag covers a token that is committed after one that was made later.
	commitLag = time.Minute
)

// signers is a cache of the standing tokens' secrets, with the likeliest last.
type signers struct {
	searches atomic.Int64
	mu       sync.Mutex
	secrets  []string
	known    map[string]bool
	newest   time.Time
	filled   time.Time
}

// FindSigner returns the standing token that signed a request which names no sandbox,
// or "". The token may have ended since, which Admit finds out.
func (s *Service) FindSigner(ctx context.Context, signed func(secret string) bool) (string, error) {
	key, err := s.tokenKey(ctx)
	if err != nil {
		return "", err
	}
	return s.standing.signers.find(ctx, key, s.store.StandingSince, signed)
}

func (c *signers) find(ctx context.Context, key tokenKey, since func(context.Context, time.Time, int) ([]store.Standing, error), signed func(string) bool) (string, error) {
	defer c.searches.Add(-1)
	if c.searches.Add(1) > maxSearches {
		return "", api.Problemf(api.CodeRateLimited, "too many signed URLs are being checked; try again")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if time.Since(c.filled) > signersLife || len(c.secrets) > 2*maxSigners {
		c.secrets, c.known, c.newest, c.filled = nil, map[string]bool{}, time.Time{}, time.Now()
	}
	if secret := c.search(0, signed); secret != "" {
		return secret, nil
	}
	tried := len(c.secrets)
	tokens, err := since(ctx, c.newest.Add(-commitLag), maxSigners)
	for _, token := range tokens {
		if c.newest = token.CreatedAt; !c.known[token.ID] {
			c.secrets, c.known[token.ID] = append(c.secrets, store.StandingSecret(key.derive(token.ID))), true
		}
	}
	return c.search(tried, signed), err
}

func (c *signers) search(from int, signed func(string) bool) string {
	for i, secret := range slices.Backward(c.secrets[from:]) {
		if signed(secret) {
			c.secrets = append(slices.Delete(c.secrets, from+i, from+i+1), secret)
			return secret
		}
	}
	return ""
}
