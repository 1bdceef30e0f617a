package egress

import (
	"sync"

	"github.com/yurt-sandbox/yurt/api"
)

// flow is something open that a later policy may forbid: a connection on either
// side, a request or a UDP association.
type flow struct {
	// judge gives the reason that rules forbid the flow, or nil.
	judge func(*Rules) *refusal
	// end returns once the flow carries no more bytes.
	end func()
	// event describes the flow for the audit log. One with no protocol is not logged.
	event api.AuditEvent
}

type flows struct {
	mu   sync.Mutex
	open map[*flow]struct{}
}

// admit registers a flow and then judges it. In that order, a policy that arrives
// meanwhile either judges it here or finds it registered.
func (s *Sandbox) admit(f *flow) (forget func(), _ *refusal) {
	s.flows.mu.Lock()
	if s.flows.open == nil {
		s.flows.open = map[*flow]struct{}{}
	}
	s.flows.open[f] = struct{}{}
	s.flows.mu.Unlock()
	forget = func() {
		s.flows.mu.Lock()
		defer s.flows.mu.Unlock()
		delete(s.flows.open, f)
	}
	refused := f.judge(s.rules.Load())
	if s.life.Err() != nil {
		refused = denied("the sandbox's network has been closed")
	}
	if refused != nil {
		forget()
	}
	return forget, refused
}

func (s *Sandbox) endForbidden(rules *Rules) {
	s.flows.each(func(f *flow) {
		refused := f.judge(rules)
		if refused == nil {
			return
		}
		f.end()
		if f.event.Protocol != "" {
			refused.rule = "closed while open: " + refused.rule
			s.record(f.event, refused)
		}
	})
}

func (s *Sandbox) endAll() { s.flows.each(func(f *flow) { f.end() }) }

func (all *flows) each(visit func(*flow)) {
	var visits sync.WaitGroup
	defer visits.Wait()
	all.mu.Lock()
	defer all.mu.Unlock()
	for f := range all.open {
		visits.Go(func() { visit(f) })
	}
}
