// Package preview serves exposed ports, each at a host name of its own.
package preview

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

type server struct {
	service   *controlplane.Service
	domain    controlplane.PreviewDomain
	others    http.Handler
	transport *http.Transport
	log       *slog.Logger
}

// Handler serves the requests for ports' host names, and passes only the rest to others.
func Handler(service *controlplane.Service, domain controlplane.PreviewDomain, others http.Handler, log *slog.Logger) http.Handler {
	return &server{service: service, domain: domain, others: others, transport: newTransport(), log: log}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch port, named := s.domain.Port(r.Host); {
	case named:
		err = s.serve(w, r, port, false)
	case s.domain.Claims(r.Host):
		err = api.Problemf(api.CodePortNotFound, "this host name is kept for sandboxes' ports, which are at PORT-ID.%s; the API needs another", s.domain.Host())
	case slices.ContainsFunc(listed(r.Header, "X-Forwarded-Host", ","), s.domain.Claims):
		err = api.Problemf(api.CodeInvalidRequest, "the proxy in front of Yurt must pass on the Host header unchanged")
	case routedByHeader(r):
		err = s.serveRouted(w, r)
	default:
		s.others.ServeHTTP(w, r)
	}
	if err != nil {
		s.refuse(w, r, err)
	}
}

func (s *server) serve(w http.ResponseWriter, r *http.Request, port store.PortRef, routed bool) error {
	if r.Method == http.MethodConnect {
		return api.Problemf(api.CodeMethodNotAllowed, "a port's URL is not a proxy; `yurt forward` carries TCP")
	}
	origin := s.domain.Scheme + "://" + strings.ToLower(r.Host)
	shown := credentialsOf(r, origin)
	if routed {
		origin, shown = s.domain.URL(port), credentials{token: cmp.Or(r.Header.Get(trafficTokenHeader), r.Header.Get(accessTokenHeader))}
	}
	visit, err := s.service.AdmitVisitor(r.Context(), visitorOf(r, port, shown))
	switch {
	case shown.forged && api.CodeOf(err) == api.CodeUnauthorized:
		return api.Problemf(api.CodeForbidden, "a page from another origin made this request, so the link's cookie does not count; it needs a token of its own")
	case api.CodeOf(err) == api.CodeSandboxNotFound:
		return gone{port.Sandbox}
	case err != nil:
		return err
	case shown.link && navigates(r):
		redeemLink(w, r, origin, shown.token, visit.TokenExpires)
		return nil
	}

	leave, err := visit.Enter()
	if err != nil {
		return err
	}
	defer leave()
	ctx, stop := visit.WhileAdmitted(r.Context())
	defer stop()
	target, err := visit.Wake(ctx)
	if err = causeOf(ctx, err); err == nil {
		err = s.relay(w, r.WithContext(ctx), visit, target, site{origin: origin, port: port.Number, settings: visit.Settings, host: visit.Host, routed: routed})
	}
	if visit.Standing && notRunning[api.CodeOf(err)] {
		return gone{port.Sandbox}
	}
	return err
}

func causeOf(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// hangUp fails the reads and writes of a visitor who has stalled, which no context does.
func hangUp(w http.ResponseWriter) {
	// There is still time to say why, if no answer has begun.
	const lastWords = time.Second
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now().Add(lastWords))
}

// listed splits all of a header's values into their parts.
func listed(header http.Header, name, separator string) (parts []string) {
	for part := range strings.SplitSeq(strings.Join(header.Values(name), separator), separator) {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}
