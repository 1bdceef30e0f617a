package egress

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const maxAuditedBytes = 512

// refusal is the gateway's own answer. Its rule goes to the guest and the audit
// log, so it never holds a secret, a query string or an origin's text.
type refusal struct {
	status     int
	rule       string
	credential string
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.rule }

func denied(rule string) *refusal { return &refusal{status: http.StatusForbidden, rule: rule} }

func tooMany(rule string) *refusal {
	return &refusal{status: http.StatusTooManyRequests, rule: rule, retryAfter: time.Second}
}

func unavailable(cause string) *refusal {
	return &refusal{status: http.StatusServiceUnavailable, rule: cause, retryAfter: time.Second}
}

// unreachable is an outage and not a decision, so it is not audited.
func unreachable(cause string) *refusal { return &refusal{status: http.StatusBadGateway, rule: cause} }

func (r *refusal) verdict() api.Verdict {
	switch r.status {
	case http.StatusTooManyRequests:
		return api.VerdictRateLimited
	case http.StatusServiceUnavailable:
		return api.VerdictUnavailable
	case http.StatusBadGateway:
		return verdictUnreachable
	default:
		return api.VerdictDenied
	}
}

// write answers with a problem document. The header tells it from an origin's answer.
func (r *refusal) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Yurt-Egress", string(r.verdict()))
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((r.retryAfter+time.Second-1)/time.Second)))
	}
	w.WriteHeader(r.status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(api.Problem{
		Title: http.StatusText(r.status), Status: r.status, Detail: "Yurt's gateway: " + r.rule,
		Code: api.Code("egress_" + r.verdict()), Retryable: r.verdict() != api.VerdictDenied,
	})
}

func describe(protocol string, target policy.Target) api.AuditEvent {
	return api.AuditEvent{Protocol: protocol, Host: target.Host.String(), Port: int(target.Port)}
}

// refusals keeps a guest from filling the audit log with what costs it nothing.
type refusals struct {
	listed   *rate.Limiter
	unlisted atomic.Int64
}

func (s *Sandbox) record(event api.AuditEvent, r *refusal) {
	if s.life.Err() != nil {
		return
	}
	if countDecision(r.verdict(), event.Protocol); r.status == http.StatusBadGateway {
		return
	}
	event.Verdict, event.Rule, event.Credential = r.verdict(), r.rule, r.credential
	if (!s.refusals.listed.Allow() || s.audit(event) != nil) && s.refusals.unlisted.Add(1) == 1 {
		time.AfterFunc(time.Second, s.recordUnlisted)
	}
}

func (s *Sandbox) recordUnlisted() {
	count := s.refusals.unlisted.Swap(0)
	if count == 0 {
		return
	}
	// With no room, the count grows until there is some or the sandbox ends.
	if s.life.Err() == nil && !s.Audit.HasRoom(s.id) {
		if s.refusals.unlisted.Add(count) == count {
			time.AfterFunc(time.Second, s.recordUnlisted)
		}
		return
	}
	_ = s.audit(api.AuditEvent{Verdict: api.VerdictDenied, Rule: "refusals that came too fast to list", Count: int(count)})
}

func (s *Sandbox) audit(event api.AuditEvent) error {
	event.Sandbox = s.id
	for _, text := range []*string{&event.Host, &event.Method, &event.Path, &event.Rule} {
		*text = agent.Printable(*text, maxAuditedBytes)
	}
	err := s.Audit.Append(event)
	if err != nil && !errors.Is(err, spool.ErrFull) {
		s.Log.Error("cannot write to the audit queue", "sandbox", s.id, "error", err)
	}
	return err
}
