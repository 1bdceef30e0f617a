package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"sync"
)

// errUnsettled ends a visit that has nothing to report, and has to be repeated.
var errUnsettled = errors.New("the host needs another visit")

// round is a duty that is done host by host, for those that are due.
type round struct {
	name  string
	visit func(ctx context.Context, host string) error
	log   *slog.Logger

	mu                 sync.Mutex
	due, busy, failing map[string]bool
}

func newRound(name string, log *slog.Logger, visit func(context.Context, string) error) *round {
	return &round{name: name, visit: visit, log: log, due: map[string]bool{}, busy: map[string]bool{}, failing: map[string]bool{}}
}

// call asks for a visit that begins after this.
func (r *round) call(hosts ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, host := range hosts {
		r.due[host] = true
	}
}

// run visits each host in the background, so that a frozen one holds up no other.
// A host stays due until a visit succeeds.
func (r *round) run(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := r.due
	// A map that has once held the fleet would take as long to go through ever after.
	r.due = map[string]bool{}
	for host := range due {
		if r.busy[host] {
			r.due[host] = true
			continue
		}
		r.busy[host] = true
		go func() {
			bounded, cancel := context.WithTimeout(ctx, hostTimeout)
			defer cancel()
			if err := r.visit(bounded, host); ctx.Err() == nil {
				r.end(host, err)
			}
		}()
	}
}

func (r *round) end(host string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.busy, host); err != nil {
		r.due[host] = true
	}
	if err == nil || errors.Is(err, errUnsettled) {
		delete(r.failing, host)
	} else if !r.failing[host] {
		r.failing[host] = true
		r.log.Warn("cannot "+r.name+"; retrying", "host", host, "error", err)
	}
}
