package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/gateway/egress"
	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// policies implements hostapi.Gateway.
type policies struct {
	services egress.Services
	guests   *guests
	lease    *lease
	// known maps a sandbox's id to its *network.
	known sync.Map
	// orders counts the calls to Enforce, so that a watch sees a change that has been undone.
	orders atomic.Uint64
}

// network is one sandbox's egress, from its first policy until its VM ends.
type network struct {
	sandbox hostapi.Sandbox

	// enforcing serialises starting, changing and closing, and guards closed.
	enforcing sync.Mutex
	closed    bool

	// mu guards the rest, and is never held for long.
	mu          sync.Mutex
	egress      *egress.Sandbox
	revision    hostapi.Revision
	credentials []hostapi.Credential
	needsVault  bool
	root        string
	prepared    *preparation
	unprepared  string
	// preparing is set while the guest is being called, and is closed afterwards.
	preparing chan struct{}
	// outdated asks that call to look again at what the guest should have.
	outdated bool
}

func stale(sandbox hostapi.Sandbox) error {
	return api.Problemf(api.CodeStaleGeneration, "the gateway has a later generation of sandbox %s", sandbox.ID)
}

func (p *policies) Enforce(ctx context.Context, wanted hostapi.Egress) (hostapi.Enforced, error) {
	defer p.orders.Add(1)
	rules, err := egress.Compile(wanted)
	if err != nil {
		return hostapi.Enforced{}, api.Problemf(api.CodeInvalidRequest, "%v", err)
	}
	stored, _ := p.known.LoadOrStore(wanted.Sandbox.ID, &network{sandbox: wanted.Sandbox})
	n := stored.(*network)
	// Only now that the network is known, so that a lapse is either seen here or closes it.
	if !p.lease.held() {
		p.close(n)
		return hostapi.Enforced{Unleased: true}, nil
	}
	if n.sandbox.Generation > wanted.Sandbox.Generation {
		return hostapi.Enforced{}, stale(wanted.Sandbox)
	}
	if n.sandbox != wanted.Sandbox {
		p.close(n)
		return p.Enforce(ctx, wanted)
	}
	serving, err := p.enforce(ctx, n, wanted, rules)
	if err != nil {
		return hostapi.Enforced{}, err
	}

	var login sync.WaitGroup
	if wanted.Grant != "" {
		login.Go(func() {
			if err := serving.Vault.Login(ctx, vaultinject.NewSecret(wanted.Grant)); err != nil {
				p.services.Log.WarnContext(ctx, "cannot exchange a sandbox's grant", "sandbox", n.sandbox.ID, "error", err)
			}
		})
	}
	select {
	case <-p.prepare(n):
	case <-time.After(wanted.GuestWait):
	}
	login.Wait()
	state, _ := p.describe(n)
	return state, nil
}

func (p *policies) enforce(ctx context.Context, n *network, wanted hostapi.Egress, rules *egress.Rules) (*egress.Sandbox, error) {
	n.enforcing.Lock()
	defer n.enforcing.Unlock()
	serving := n.egress
	switch {
	case n.closed:
		return nil, api.Problemf(api.CodeUnavailable, "the sandbox's network has just been closed")
	case serving == nil:
		tap, err := p.guests.driver.Tap(ctx, n.sandbox)
		if err != nil {
			n.closed = true
			p.known.CompareAndDelete(n.sandbox.ID, n)
			return nil, err
		}
		serving = egress.Start(p.services, n.sandbox.ID, tap, rules)
		go func() {
			<-proc.Watch(tap.VM).Done()
			p.close(n)
		}()
	case ctx.Err() != nil:
		// The caller has given up on this policy, and withdraws it.
		return nil, ctx.Err()
	case n.revision.Before(wanted.Revision):
		serving.Enforce(rules)
	default:
		return serving, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.egress, n.revision, n.credentials = serving, wanted.Revision, wanted.Credentials
	n.needsVault = len(wanted.Credentials) > 0 || wanted.Headers != nil
	if n.root == "" {
		n.root = wanted.Root
	}
	return serving, nil
}

func (p *policies) close(n *network) {
	n.enforcing.Lock()
	defer n.enforcing.Unlock()
	if !n.closed && n.egress != nil {
		n.egress.Close(context.Background())
	}
	n.closed = true
	p.known.CompareAndDelete(n.sandbox.ID, n)
}

// closeAll does not wait for Vault to take the tokens back, since the host may be cut off from it too.
func (p *policies) closeAll() {
	p.services.Log.Warn("the host's lease has lapsed; closing its guests' networks")
	for _, stored := range p.known.Range {
		n := stored.(*network)
		p.known.CompareAndDelete(n.sandbox.ID, n)
		go p.close(n)
	}
}

func (p *policies) Cut(_ context.Context, sandbox hostapi.Sandbox) error {
	if stored, ok := p.known.Load(sandbox.ID); ok {
		n := stored.(*network)
		if n.sandbox.Generation > sandbox.Generation {
			return stale(sandbox)
		}
		p.close(n)
	}
	return nil
}

func (p *policies) Policies(context.Context) (all []hostapi.Enforced, _ error) {
	for _, n := range p.known.Range {
		if state, started := p.describe(n.(*network)); started {
			all = append(all, state)
		}
	}
	return all, nil
}

func (p *policies) describe(n *network) (_ hostapi.Enforced, started bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.egress == nil {
		return hostapi.Enforced{}, false
	}
	state := hostapi.Enforced{
		Sandbox: n.sandbox, Revision: n.revision, Root: n.root, Unprepared: n.unprepared,
		NeedsGrant: n.needsVault && n.egress.Vault.NeedsGrant(),
	}
	if n.prepared == nil && state.Unprepared == "" {
		state.Unprepared = "the guest has not yet taken the gateway's root"
	} else if state.Unprepared == "" && p.services.Authority.Held(n.root) == nil {
		state.Unprepared = "the gateway has no certificate under the root that the guest trusts"
	}
	return state, true
}

func (p *policies) Audit(_ context.Context, stored string) (hostapi.AuditBatch, error) {
	batch, err := p.services.Audit.Next(stored)
	batch.Traffic = err == nil && p.services.Audit.Traffic.Announce()
	return batch, err
}

func (p *policies) Traffic(_ context.Context, stored hostapi.BatchID) (hostapi.TrafficBatch, error) {
	return p.services.Audit.Traffic.Next(stored), nil
}
