package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/metrics"
)

var (
	createsTotal = metrics.Control.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_creates_total", Help: "Creates that have ended, as a hit, a miss, cancelled, or with an error's code.",
	}, []string{"pool", "outcome"})
	createSeconds = metrics.Control.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_create_seconds", Help: "How long each create took that ended in a sandbox.", Buckets: metrics.Latencies,
	}, []string{"pool", "outcome"})
	createStepSeconds = metrics.Control.NewHistogramVec(prometheus.HistogramOpts{
		Name: "yurt_create_step_seconds", Help: "How long such a create spent in each step that it took.", Buckets: metrics.Latencies,
	}, []string{"step"})
)

type createStep int

const (
	stepPlan createStep = iota
	stepRecord
	stepWait
	stepClaim
	stepPolicy
	stepCommit
	stepWake
)

var stepNames = [...]string{"plan", "record", "wait", "claim", "policy", "commit", "wake"}

// createMeter times one attempt at a create. Several can run for one sandbox, and the one whose
// write decides its fate counts it. A nil meter counts nothing.
type createMeter struct {
	began, lapped time.Time
	steps         [len(stepNames)]time.Duration
	// inherited is set if another attempt made the record, so that the early steps are unknown.
	inherited bool
	decided   bool
}

func newCreateMeter() *createMeter {
	now := time.Now()
	return &createMeter{began: now, lapped: now}
}

func inheritedMeter(row store.Sandbox) *createMeter {
	if _, attendant := row.Metadata[store.AttendantLabel]; attendant {
		return nil
	}
	meter := &createMeter{}
	meter.inherit(row)
	return meter
}

func (m *createMeter) inherit(row store.Sandbox) {
	*m = createMeter{began: row.CreatedAt, inherited: true}
}

// lap gives a step all the time since the last.
func (m *createMeter) lap(step createStep) {
	if m != nil && !m.inherited {
		now := time.Now()
		m.steps[step] += now.Sub(m.lapped)
		m.lapped = now
	}
}

// decide notes that this attempt has placed the sandbox, or ended it.
func (m *createMeter) decide() {
	if m != nil {
		m.decided = true
	}
}

// countRefusal is for a create that was never recorded, which says nothing of any pool.
func countRefusal(err error) { createsTotal.WithLabelValues(noPool, failureLabel(err)).Inc() }

// countCreate takes the row as the search left it.
func (s *Service) countCreate(m *createMeter, row store.Sandbox, err error) {
	label := s.poolLabel(row.Pool)
	switch {
	case m == nil:
	case !m.decided:
		// A delete decides too, and only the first attempt counts that.
		if !m.inherited && (row.State == api.StateDeleting || row.State == api.StateDeleted) {
			createsTotal.WithLabelValues(label, cancelled).Inc()
		}
	case err != nil:
		outcome := failureLabel(err)
		if createsTotal.WithLabelValues(label, outcome).Inc(); outcome != cancelled {
			s.tallyCreate(row, 0, store.CreateCount{Failures: 1})
		}
	default:
		took, count, outcome := max(0, time.Since(m.began)), store.CreateCount{Creates: 1}, "miss"
		if !m.inherited && m.steps[stepWait] == 0 {
			count.Hits, outcome = 1, "hit"
		}
		s.tallyCreate(row, store.BinOf(took), count)
		createsTotal.WithLabelValues(label, outcome).Inc()
		createSeconds.WithLabelValues(label, outcome).Observe(took.Seconds())
		for step, spent := range m.steps {
			if spent > 0 {
				createStepSeconds.WithLabelValues(stepNames[step]).Observe(spent.Seconds())
			}
		}
	}
}

func (s *Service) tallyCreate(row store.Sandbox, bin store.LatencyBin, count store.CreateCount) {
	if !pool.IsImplicit(row.Pool) {
		s.creates.add(store.CreateKind{Project: row.Project, Pool: row.Pool, Host: row.Host, At: time.Now(), Bin: bin}, count)
	}
}

// These stand for the pools whose number grows with what tenants do.
const noPool, projectsPool = "(none)", "(project)"

func (s *Service) poolLabel(name string) string {
	p, defined := s.pools.Get(name)
	if _, own := p.Shape.Own(); own {
		return projectsPool
	} else if !defined {
		return noPool
	}
	return name
}

// cancelled is the outcome of a create that its caller gave up.
const cancelled = "cancelled"

func failureLabel(err error) string {
	if errors.Is(err, context.Canceled) {
		return cancelled
	}
	// A host's answer may have any code.
	if code := api.CodeOf(err); code.Known() {
		return string(code)
	}
	return string(api.CodeInternal)
}
