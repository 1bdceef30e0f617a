package controlplane

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// sweepEvery is how often a host is compared with the record though neither has said
	// that it changed. That mends what a word lost between two leaders has left.
	sweepEvery = 10 * time.Minute
	// watchRest follows each answer to a watch. It is below every round's interval, so it delays none.
	watchRest = 250 * time.Millisecond
)

// patrol is a leader's visits to hosts, for one term. A host is due when it says that it has
// changed, when its part of the record has, and while it cannot be watched.
type patrol struct {
	*Service
	term                                 context.Context
	slots, gateways, audit, caches, idle *round
	copies                               copies
	// inventories maps each watched host's name to the mark of its inventory.
	inventories sync.Map
	// primed maps a poolOnHost to the priming that last left nothing to do there.
	primed sync.Map
}

func (s *Service) newPatrol(term context.Context) *patrol {
	p := &patrol{Service: s, term: term}
	p.slots = p.round("compare a host", s.compareHost)
	p.gateways = p.round("compare a gateway", s.compareGateway)
	p.audit = p.round("collect a gateway's audit events", s.collectAudit)
	p.caches = p.round("compare a host's snapshots", p.compareCache)
	p.idle = p.round("suspend idle sandboxes", s.suspendIdle)
	return p
}

// round passes over a host that has left or is lost, which is due again when it joins. It does visit one
// that Consul calls unhealthy, since that is about the host's service and its gateway may be serving.
func (p *patrol) round(name string, visit func(context.Context, string) error) *round {
	return newRound(name, p.log, func(ctx context.Context, host string) error {
		if found, known := p.fleet.Host(host); !known || found.Lost {
			return nil
		}
		return visit(ctx, host)
	})
}

// pass learns who is due, and then runs the rounds.
func (p *patrol) pass(learn func(context.Context) error, rounds ...*round) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		if learn != nil {
			err = learn(ctx)
		}
		for _, r := range rounds {
			r.run(p.term)
		}
		return err
	}
}

func (p *patrol) readChanges(ctx context.Context) error {
	changes, err := p.store.TakeChanges(ctx)
	if err != nil {
		// They may have been taken all the same.
		for _, r := range []*round{p.slots, p.gateways, p.caches} {
			r.call(p.fleet.Roster().Names...)
		}
		return err
	}
	p.slots.call(changes.Hosts...)
	p.gateways.call(changes.Gateways...)
	p.caches.call(p.copies.holders(changes.Snapshots)...)
	return nil
}

func (p *patrol) findIdle(ctx context.Context) error {
	hosts, err := p.store.MaybeIdleHosts(ctx)
	p.idle.call(hosts...)
	return err
}

func (p *patrol) watchHost(ctx context.Context, host fleet.Host) {
	defer p.forgetIfGone(host.Name)
	var services sync.WaitGroup
	defer services.Wait()
	services.Go(func() {
		watchService(ctx, p.fleet.HostWatcher(host.Name), func(before, now hostapi.Marks) {
			if differs(before.Inventory, now.Inventory) {
				p.inventories.Store(host.Name, now.Inventory)
				p.slots.call(host.Name)
			}
			if differs(before.Snapshots, now.Snapshots) {
				p.caches.call(host.Name)
			}
		})
	})
	watchService(ctx, p.fleet.GatewayWatcher(host.Name), func(before, now hostapi.Marks) {
		if differs(before.Policies, now.Policies) {
			p.gateways.call(host.Name)
		}
		if now.Audit || now.Policies == 0 {
			p.audit.call(host.Name)
		}
	})
}

// forgetIfGone keeps a long term from holding on to every host that the fleet has had.
func (p *patrol) forgetIfGone(host string) {
	if found, known := p.fleet.Host(host); known && !found.Lost {
		return
	}
	p.copies.set(host, nil)
	p.inventories.Delete(host)
	for where := range p.primed.Range {
		if where.(poolOnHost).host == host {
			p.primed.Delete(where)
		}
	}
}

// differs takes a mark that is not known for one that has changed.
func differs(before, now uint64) bool { return before != now || now == 0 }

// watchService tells of each answer until ctx ends. Marks that it does not know are zero: those
// before the first answer and each sweep, and those of a service that fails.
func watchService(ctx context.Context, service hostapi.Watcher, tell func(before, now hostapi.Marks)) {
	var known hostapi.Marks
	// The first is at a random time, which spreads the fleet's sweeps evenly.
	sweepAt := time.Now().Add(rand.N(sweepEvery))
	for {
		wait := max(0, time.Until(sweepAt))
		call, cancel := context.WithTimeout(ctx, wait+hostTimeout)
		marks, err := service.Watch(call, hostapi.Watch{Known: known, Wait: wait})
		if cancel(); ctx.Err() != nil {
			return
		} else if err != nil {
			marks = hostapi.Marks{}
		}
		if !time.Now().Before(sweepAt) {
			known, sweepAt = hostapi.Marks{}, time.Now().Add(sweepEvery)
		}
		tell(known, marks)
		// So a watch ends at once for as long as events wait.
		known, known.Audit = marks, false
		if !beacon.Sleep(ctx, watchRest) {
			return
		}
	}
}
