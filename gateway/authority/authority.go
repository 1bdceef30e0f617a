// Package authority issues the certificates that the gateway shows its guests. The
// roots stay in Vault. For each root that a guest trusts, the gateway holds a
// short-lived intermediate whose key exists only in this process's memory.
package authority

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	vault "github.com/hashicorp/vault/api"
	"golang.org/x/sync/singleflight"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	refreshInterval = 5 * time.Second
	vaultTimeout    = 5 * time.Second
	// renewAfter leaves most of an intermediate's day for an outage of Vault.
	renewAfter  = time.Hour
	defaultRoot = "default"
)

var errNoRoot = errors.New("Vault has no such root")

// Authority is one gateway's intermediates.
type Authority struct {
	vault   *vault.Client
	mount   string
	loading singleflight.Group

	mu sync.Mutex
	// issuers is keyed by the root's id, and also by defaultRoot.
	issuers map[string]*Issuer
}

// New returns an Authority over the PKI engine at mount.
func New(client *vault.Client, mount string) *Authority {
	return &Authority{vault: client, mount: mount, issuers: map[string]*Issuer{}}
}

// Issuer signs under the given root. For "" or a root that has been removed, it
// signs under the current one.
func (a *Authority) Issuer(root string) (*Issuer, error) {
	if root == "" {
		root = defaultRoot
	}
	if issuer := a.Held(root); issuer != nil {
		return issuer, nil
	}
	issuer, err := a.load(root)
	if errors.Is(err, errNoRoot) && root != defaultRoot {
		return a.Issuer("")
	}
	return issuer, err
}

// Held returns nil unless there is a live intermediate under root.
func (a *Authority) Held(root string) *Issuer {
	a.mu.Lock()
	defer a.mu.Unlock()
	if issuer := a.issuers[root]; issuer != nil && time.Now().Before(issuer.certificate.NotAfter) {
		return issuer
	}
	return nil
}

// Run renews the intermediates and follows rotation, so that no create waits on Vault.
func (a *Authority) Run(ctx context.Context, log *slog.Logger) {
	for failing := false; ; {
		a.mu.Lock()
		roots := maps.Clone(a.issuers)
		a.mu.Unlock()
		roots[defaultRoot] = nil
		var errs []error
		for root := range roots {
			// Removing an old root is no failure.
			if _, err := a.load(root); root == defaultRoot || !errors.Is(err, errNoRoot) {
				errs = append(errs, err)
			}
		}
		err := errors.Join(errs...)
		if err != nil && !failing {
			log.Warn("cannot refresh the egress certificates; retrying", "error", err)
		}
		if failing = err != nil; !beacon.Sleep(ctx, refreshInterval) {
			return
		}
	}
}

func (a *Authority) load(root string) (*Issuer, error) {
	issuer, err, _ := a.loading.Do(root, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), vaultTimeout)
		defer cancel()
		issuer, err := a.fetch(ctx, root)
		a.mu.Lock()
		defer a.mu.Unlock()
		if err == nil {
			a.issuers[root], a.issuers[issuer.RootID] = issuer, issuer
		} else if errors.Is(err, errNoRoot) {
			// It may be held as the default too.
			maps.DeleteFunc(a.issuers, func(key string, held *Issuer) bool { return key == root || held.RootID == root })
		}
		return issuer, err
	})
	return issuer.(*Issuer), err
}

func (a *Authority) fetch(ctx context.Context, root string) (*Issuer, error) {
	found, err := a.vault.Logical().ReadWithContext(ctx, a.mount+"/issuer/"+root+"/json")
	if refusal, ok := errors.AsType[*vault.ResponseError](err); err == nil && found == nil ||
		ok && refusal.StatusCode != http.StatusServiceUnavailable && strings.Contains(strings.Join(refusal.Errors, ""), "unable to find PKI issuer") {
		return nil, errNoRoot
	} else if err != nil {
		return nil, fmt.Errorf("read the egress root: %w", err)
	}
	id, _ := found.Data["issuer_id"].(string)
	if held := a.Held(id); held != nil && time.Since(held.made) < renewAfter {
		return held, nil
	}
	rootPEM, _ := found.Data["certificate"].(string)
	return newIssuer(id, rootPEM, func(request string) (string, error) {
		signed, err := a.vault.Logical().WriteWithContext(ctx, a.mount+"/issuer/"+id+"/sign-intermediate",
			map[string]any{"csr": request, "common_name": "Yurt gateway", "ttl": "24h", "not_before_duration": "1h"})
		if err != nil {
			return "", fmt.Errorf("have Vault sign an intermediate: %w", err)
		}
		certificate, _ := signed.Data["certificate"].(string)
		return certificate, nil
	})
}
