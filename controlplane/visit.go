package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// Visitor is who comes to an exposed port's URL. It has no API key, and may have no token.
type Visitor struct {
	Port  store.PortRef
	Token string
	// ForContexts is set if the request only manages the code interpreter's contexts.
	ForContexts bool
}

// Visit is one request that has been let in.
type Visit struct {
	Settings api.ExposePort
	// Host, if set, is what the server is shown.
	Host string
	// Standing is set unless the port has been exposed by itself.
	Standing bool
	// TokenExpires is nil if the port is public and the token is not good.
	TokenExpires *time.Time

	service *Service
	visitor Visitor
	row     store.Sandbox
}

// AdmitVisitor decides whether a visitor may come in. It wakes nothing.
func (s *Service) AdmitVisitor(ctx context.Context, visitor Visitor) (*Visit, error) {
	standing, err := s.standingOf(ctx, visitor.Token)
	if err != nil {
		return nil, err
	}
	access, err := s.store.PortAccess(ctx, visitor.Port, visitor.Token, standing)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if access.Until == nil && visitor.Token != "" {
		// Strangers share one check, whatever they show.
		visitor.Token, err = "", errBadPortToken
	}
	visit := &Visit{Settings: api.ExposePort{KeepHost: true}, Standing: access.Settings == nil, TokenExpires: access.Until, service: s, visitor: visitor}
	switch all := access.AllPorts; {
	case access.Settings != nil:
		visit.Settings = *access.Settings
	case access.Deleted && (all != nil || standing != ""):
		return nil, api.Problemf(api.CodeSandboxNotFound, "the sandbox has been deleted")
	case all != nil:
		visit.Settings.Public = all.Public && visitor.Port.Number != api.InterpreterPort
		visit.Host = strings.ReplaceAll(all.Host, "${PORT}", strconv.Itoa(visitor.Port.Number))
	case access.Until == nil:
		return nil, errNoPort
	}
	switch {
	case agent.CheckPort(visitor.Port.Number) != nil:
		return nil, errNoPort
	case visit.Settings.Public:
		return visit, nil
	// A traffic token is handed to an app's visitors, and a cell runs as root. The SDKs send no other for contexts.
	case standing != "" && visitor.Port.Number == api.InterpreterPort && !visitor.ForContexts:
		return nil, api.Problemf(api.CodeForbidden, "a traffic token cannot run code; send the sandbox's access token as X-Access-Token")
	case access.Until != nil:
		return visit, nil
	case visit.Standing:
		return nil, api.Problemf(api.CodeForbidden, "this port is private; send the sandbox's traffic access token as E2B-Traffic-Access-Token")
	default:
		return nil, cmp.Or(err, errPrivatePort)
	}
}

var (
	errNoPort       error = api.Problemf(api.CodePortNotFound, "no port is exposed at this address")
	errPrivatePort  error = api.Problemf(api.CodeUnauthorized, "this port is private; open a link to it, or send one of its tokens as %s", api.PortTokenHeader)
	errBadPortToken error = api.Problemf(api.CodeUnauthorized, "the token or link has expired, has been revoked, or is not this port's; an API key does not open one")
)

// Enter takes one of the sandbox's places, and comes before any work for the visit.
func (v *Visit) Enter() (leave func(), _ error) {
	if v.TokenExpires == nil {
		return v.service.crowd.join(v.visitor.Port.Sandbox, maxStrangers)
	}
	return v.service.crowd.join(v.visitor.Port.Sandbox, maxVisits)
}

// WhileAdmitted returns a context that also ends once the visitor would be refused.
func (v *Visit) WhileAdmitted(ctx context.Context) (context.Context, context.CancelFunc) {
	return v.service.while(ctx, v.visitor, func(ctx context.Context) error {
		_, err := v.service.AdmitVisitor(ctx, v.visitor)
		return err
	})
}

// Wake makes the sandbox run, and comes before Dial. Connections may be shared between
// visits for which it returns the same name, which is fit for a host name.
func (v *Visit) Wake(ctx context.Context) (name string, err error) {
	if v.row, err = v.service.store.Sandbox(ctx, v.visitor.Port.Sandbox); err == nil {
		v.row, err = v.service.rouse(ctx, v.row)
	}
	return fmt.Sprintf("%s-%d-%d-%d", v.row.ID, v.row.Generation, v.row.Step, v.visitor.Port.Number), err
}

// Dial connects to the port.
func (v *Visit) Dial(ctx context.Context) (duplex.Conn, error) {
	return v.service.dial(ctx, v.row, v.visitor.Port.Number)
}
