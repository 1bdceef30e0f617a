// Package egress is one sandbox's way out: it answers the guest's DNS, judges each
// connection and request by the sandbox's policy, and adds credentials.
package egress

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/gateway/authority"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// Services are what a host's sandboxes share.
type Services struct {
	Network   *upstream.Network
	Authority *authority.Authority
	Injector  *vaultinject.Injector
	Audit     *spool.Spool
	Sockets   *SocketPool
	// BytesPerSecond is each sandbox's bandwidth, both ways together.
	BytesPerSecond rate.Limit
	Log            *slog.Logger
}

// Sandbox serves one guest's Tap. Its caches, connections and limits are its own,
// so a guest learns nothing of its neighbours and can use up only its own share.
type Sandbox struct {
	Services
	// Vault holds the sandbox's token and secrets.
	Vault *vaultinject.Session

	id    string
	tap   hostapi.Tap
	life  context.Context
	end   context.CancelFunc
	rules atomic.Pointer[Rules]
	root  atomic.Pointer[string]

	flows    flows
	meter    *spool.Meter
	names    *names
	web      *web
	refusals refusals
	sockets  budget
	lookups  slots
	// work paces connections, requests and lookups. With bytes, it bounds the guest's use of CPU.
	work, bytes *rate.Limiter
	serving     sync.WaitGroup

	started time.Time
	// carried is when traffic last passed, counted from started.
	carried atomic.Int64
}

// Start serves tap under rules until Close. It takes over tap's sockets.
func Start(services Services, id string, tap hostapi.Tap, rules *Rules) *Sandbox {
	s := &Sandbox{
		Services: services, Vault: services.Injector.NewSession(), id: id, tap: tap, names: newNames(), lookups: make(slots, maxLookups),
		started: time.Now(), sockets: budget{pool: services.Sockets}, work: newWorkLimiter(services.BytesPerSecond),
		bytes:    rate.NewLimiter(services.BytesPerSecond, byteBurst),
		refusals: refusals{listed: rate.NewLimiter(refusalsPerSecond, refusalBurst)},
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.web, s.meter = newWeb(s), services.Audit.Traffic.Meter(id)
	s.root.Store(new(""))
	s.Enforce(rules)
	sandboxesServed.Inc()
	context.AfterFunc(s.life, sandboxesServed.Dec)
	s.serving.Go(s.acceptTCP)
	s.serving.Go(s.readUDP)
	return s
}

// Enforce returns once all that the new rules forbid is closed. Calls must not overlap.
func (s *Sandbox) Enforce(rules *Rules) {
	s.rules.Store(rules)
	s.Vault.Keep(rules.credentials)
	s.endForbidden(rules)
}

// UseRoot chooses the root that the guest's certificates are issued under.
func (s *Sandbox) UseRoot(id string) { s.root.Store(&id) }

// Close resets every connection, and revokes the sandbox's Vault token.
func (s *Sandbox) Close(ctx context.Context) {
	s.end()
	_ = s.tap.Close()
	s.endAll()
	s.serving.Wait()
	s.web.close()
	s.recordUnlisted()
	s.Vault.Close(ctx)
}
