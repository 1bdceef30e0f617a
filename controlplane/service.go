// Package controlplane is the service layer: tenants' sandboxes and their commands.
// It keeps no state outside PostgreSQL, so it runs as any number of replicas.
package controlplane

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/requestid"
	"github.com/yurt-sandbox/yurt/controlplane/drain"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// Service does the work behind every API.
type Service struct {
	store              *store.Store
	fleet              *fleet.Fleet
	pools              *pool.Catalog
	nodes              *drain.Watcher
	lease, hostSilence time.Duration
	vault              *vaultinject.Keeper
	upstream           *upstream.Network
	vaultWrites        *semaphore.Weighted
	auditRetention     time.Duration
	retention          store.Retention
	log                *slog.Logger
	// life ends with the replica. Work that must outlast its request runs under it.
	life context.Context
	// adopted holds a key for each transition or repair that runs in the background.
	adopted sync.Map
	retired atomic.Bool
	// freshening holds a semaphore for each host.
	freshening sync.Map

	previews PreviewDomain
	rechecks rechecks
	crowd    crowd
	open     openRequests
	standing standingTokens
	feeds    feeds
	creates  createTally
}

// Config is what a Service works with.
type Config struct {
	Store *store.Store
	Fleet *fleet.Fleet
	Pools *pool.Catalog
	// Nodes is nil where there is no Nomad.
	Nodes *drain.Watcher
	// These are DefaultLease and DefaultHostSilence if they are zero.
	Lease, HostSilence time.Duration
	Vault              *vaultinject.Keeper
	// Upstream is the way to registries.
	Upstream *upstream.Network
	// AuditRetention is how long audit events are kept. Zero is for ever.
	AuditRetention time.Duration
	Retention      store.Retention
	Previews       PreviewDomain
	Log            *slog.Logger
}

// New returns a Service that lives as long as ctx.
func New(ctx context.Context, config Config) *Service {
	return &Service{
		store: config.Store, fleet: config.Fleet, pools: config.Pools, vault: config.Vault, vaultWrites: semaphore.NewWeighted(maxVaultWrites),
		auditRetention: config.AuditRetention, retention: config.Retention, log: config.Log, life: ctx,
		previews: config.Previews, upstream: config.Upstream, nodes: config.Nodes,
		lease: cmp.Or(config.Lease, DefaultLease), hostSilence: cmp.Or(config.HostSilence, DefaultHostSilence),
	}
}

// Caller is who makes a request, and how.
type Caller struct {
	store.Identity
	// IdempotencyKey is optional.
	IdempotencyKey string
	// Async asks for an answer as soon as the intent is recorded.
	Async bool
	// Watching has a call to a guest refused, where it would otherwise wake the sandbox.
	Watching bool
}

// attempt fingerprints a request by everything that gives it its meaning.
func (c Caller) attempt(request ...any) store.Attempt {
	if c.IdempotencyKey == "" {
		return store.Attempt{}
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(request)
	attempt := store.Attempt{Project: c.Project, Key: c.IdempotencyKey, RequestHash: hash.Sum(nil)}
	if c.Sandbox != "" {
		attempt.Token = c.KeyID
	}
	return attempt
}

// Retire makes Ready fail, so that a load balancer stops sending calls. Those that come are still served.
func (s *Service) Retire() { s.retired.Store(true) }

// Ready says what keeps this replica from serving a create, in words that anyone may read. It asks
// nothing of Vault, and of Consul and Nomad only that they have been heard of, since it rides out their outages.
func (s *Service) Ready(ctx context.Context) error {
	if s.retired.Load() {
		return errors.New("this replica is stopping")
	}
	var database error
	if s.store.Ping(ctx) != nil {
		database = errors.New("PostgreSQL is not answering")
	}
	return errors.Join(database, s.awaitCluster(ctx, 0))
}

// outlast is the context of a request's work that must go on if its caller hangs up.
func (s *Service) outlast(request context.Context) context.Context {
	return requestid.With(s.life, requestid.Of(request))
}

// awaitCluster covers the moment after a start, before the watches have answered.
func (s *Service) awaitCluster(ctx context.Context, limit time.Duration) error {
	for deadline := time.Now().Add(limit); !s.fleet.Loaded() || !s.pools.Loaded(); {
		if time.Now().After(deadline) || !beacon.Sleep(ctx, 20*time.Millisecond) {
			silent := "Consul"
			if s.nodes == nil {
				silent = "its host"
			} else if s.fleet.Loaded() {
				silent = "Nomad"
			}
			return api.Problemf(api.CodeUnavailable, "the control plane has not heard from %s since it started; try again shortly", silent)
		}
	}
	return nil
}
