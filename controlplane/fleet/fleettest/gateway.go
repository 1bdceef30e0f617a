package fleettest

import (
	"context"
	"maps"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Gateway keeps policies and audit events, and carries no traffic.
type Gateway struct {
	unsimulated
	watched
	policies map[string]hostapi.Enforced
	events   []api.AuditEvent
}

// Restart loses every policy.
func (g *Gateway) Restart() {
	g.update(func() { g.policies, g.marks.Policies = map[string]hostapi.Enforced{}, g.marks.Policies+1 })
}

// Log queues an event.
func (g *Gateway) Log(event api.AuditEvent) {
	g.update(func() { g.events, g.marks.Audit = append(g.events, event), true })
}

// Enforced maps sandboxes' ids to their policies.
func (g *Gateway) Enforced() map[string]hostapi.Enforced {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.policies)
}

// Enforce implements hostapi.Gateway.
func (g *Gateway) Enforce(_ context.Context, egress hostapi.Egress) (hostapi.Enforced, error) {
	state := hostapi.Enforced{Sandbox: egress.Sandbox, Revision: egress.Revision, Root: RootID}
	g.update(func() { g.policies[egress.Sandbox.ID], g.marks.Policies = state, g.marks.Policies+1 })
	return state, nil
}

// Renew implements hostapi.Leaser, with a lease that never lapses.
func (g *Gateway) Renew(_ context.Context, renewal hostapi.Renewal) (hostapi.Lease, error) {
	if renewal.End {
		g.Restart()
	}
	return hostapi.Lease{Held: true, Now: hostapi.Instant{Process: "simulated"}}, nil
}

// Cut implements hostapi.Gateway.
func (g *Gateway) Cut(_ context.Context, sandbox hostapi.Sandbox) error {
	g.update(func() { delete(g.policies, sandbox.ID); g.marks.Policies++ })
	return nil
}

// Policies implements hostapi.Gateway.
func (g *Gateway) Policies(context.Context) ([]hostapi.Enforced, error) {
	g.Asked.Add(1)
	return slices.Collect(maps.Values(g.Enforced())), nil
}

// Audit implements hostapi.Gateway. A batch is named for its last event.
func (g *Gateway) Audit(_ context.Context, stored string) (batch hostapi.AuditBatch, _ error) {
	g.Asked.Add(1)
	g.update(func() {
		g.events = g.events[slices.IndexFunc(g.events, func(event api.AuditEvent) bool { return event.ID == stored })+1:]
		if g.marks.Audit = len(g.events) > 0; g.marks.Audit {
			batch = hostapi.AuditBatch{Name: g.events[len(g.events)-1].ID, Events: g.events}
		}
	})
	return batch, nil
}
