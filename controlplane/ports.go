package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const defaultPortTokenLife = 24 * time.Hour

// ancestor is a source in a Content-Security-Policy, where it must not be able to say more.
var ancestor = regexp.MustCompile(`^(\*|https?://(\*\.)?[a-zA-Z0-9.-]{1,253}(:([0-9]{1,5}|\*))?)$`)

var hostMask = regexp.MustCompile(`^([a-zA-Z0-9._-]|\$\{PORT\}){1,253}(:([0-9]{1,5}|\$\{PORT\}))?$`)

func checkAllPorts(all *api.AllPorts) error {
	if all != nil && all.Host != "" && !hostMask.MatchString(all.Host) {
		return invalid("the host to show servers is %.300q, and must be a name, perhaps with a port; either may have ${PORT}", all.Host)
	}
	return nil
}

// ExposePort gives a port its URL, or replaces its settings. It wakes nothing.
func (s *Service) ExposePort(ctx context.Context, caller Caller, id string, number int, expose api.ExposePort) (api.Port, error) {
	row, ref, err := s.ownedPort(ctx, caller, id, number)
	if err != nil {
		return api.Port{}, err
	}
	if expose.Public && number == api.InterpreterPort {
		return api.Port{}, invalid("port %d cannot be public, since the code interpreter there runs whatever it is sent; expose it privately, or use another port", number)
	}
	for _, origin := range expose.FrameAncestors {
		if !ancestor.MatchString(origin) {
			return api.Port{}, invalid("frame_ancestors: %.300q must be * or an origin with no path, such as https://app.example.com", origin)
		}
	}
	port, err := s.store.PutPort(ctx, ref, expose, exposure(caller, row, number, expose.Public))
	if errors.Is(err, store.ErrConflict) {
		err = api.Problemf(api.CodeSandboxNotRunning, "sandbox %s has been deleted", id)
	}
	return s.describePort(port), err
}

// Port describes an exposed port.
func (s *Service) Port(ctx context.Context, caller Caller, id string, number int) (api.Port, error) {
	_, ref, err := s.ownedPort(ctx, caller, id, number)
	if err != nil {
		return api.Port{}, err
	}
	port, err := s.store.Port(ctx, ref)
	return s.describePort(port), err
}

// Ports lists a sandbox's exposed ports, by number.
func (s *Service) Ports(ctx context.Context, caller Caller, id string) ([]api.Port, error) {
	if _, err := s.owned(ctx, caller, id); err != nil {
		return nil, err
	}
	rows, err := s.store.Ports(ctx, id)
	ports := make([]api.Port, len(rows))
	for i, row := range rows {
		ports[i] = s.describePort(row)
	}
	return ports, err
}

// RemovePort takes a port's URL away, and revokes its tokens.
func (s *Service) RemovePort(ctx context.Context, caller Caller, id string, number int) error {
	row, ref, err := s.ownedPort(ctx, caller, id, number)
	if err != nil {
		return err
	}
	return s.store.RemovePort(ctx, ref, caller.attempt("remove port", ref), portChange(caller, row, "port.remove", "%d", number))
}

// CreatePortToken makes a token that opens one exposed port.
func (s *Service) CreatePortToken(ctx context.Context, caller Caller, id string, number int, create api.CreatePortToken) (api.PortToken, error) {
	row, ref, err := s.ownedPort(ctx, caller, id, number)
	if err != nil {
		return api.PortToken{}, err
	}
	tokenID, life := store.NewID("p"), cmp.Or(wholeSeconds(create.TTLSeconds), defaultPortTokenLife)
	if caller.Remaining > 0 {
		life = min(life, caller.Remaining)
	}
	change := portChange(caller, row, "port.token.create", "%s, for port %d, for %v", tokenID, number, life)
	made, secret, err := s.store.CreatePortToken(ctx, ref, tokenID, life, caller.attempt("port token", caller.KeyID, ref, create), change)
	if err != nil {
		return api.PortToken{}, err
	}
	token := describePortToken(made)
	token.Token, token.Link = secret, s.previews.URL(ref)+"/?"+api.PortTokenParameter+"="+secret
	return token, nil
}

// PortTokens lists a port's live tokens, newest first.
func (s *Service) PortTokens(ctx context.Context, caller Caller, id string, number int) ([]api.PortToken, error) {
	if _, err := s.Port(ctx, caller, id, number); err != nil {
		return nil, err
	}
	rows, err := s.store.PortTokens(ctx, store.PortRef{Sandbox: id, Number: number})
	tokens := make([]api.PortToken, len(rows))
	for i, row := range rows {
		tokens[i] = describePortToken(row)
	}
	return tokens, err
}

// RevokePortToken refuses the token's next request. Its open ones end at their next check.
func (s *Service) RevokePortToken(ctx context.Context, caller Caller, id string, number int, token string) error {
	row, ref, err := s.ownedPort(ctx, caller, id, number)
	if err = cmp.Or(err, checkText("a token's id", token)); err != nil {
		return err
	}
	change := portChange(caller, row, "port.token.revoke", "%s, of port %d", token, number)
	return s.store.RevokePortToken(ctx, ref, token, caller.attempt("revoke port token", ref, token), change)
}

func (s *Service) ownedPort(ctx context.Context, caller Caller, id string, number int) (store.Sandbox, store.PortRef, error) {
	row, err := s.owned(ctx, caller, id)
	if refusal := agent.CheckPort(number); err == nil && refusal != nil {
		err = invalid("%v", refusal)
	}
	return row, store.PortRef{Sandbox: id, Number: number}, err
}

func exposure(caller Caller, row store.Sandbox, port any, public bool) store.Change {
	return portChange(caller, row, "port.expose", "%v, as %s", port, map[bool]string{false: "private", true: "public"}[public])
}

func portChange(caller Caller, row store.Sandbox, action, format string, args ...any) store.Change {
	return store.Change{Tenant: caller.Tenant, Actor: caller.KeyID, Action: action, Detail: fmt.Sprintf(format, args...), Sandbox: row.ID, UserID: row.UserID}
}

func (s *Service) describePort(port store.Port) api.Port {
	return api.Port{Port: port.Number, URL: s.previews.URL(port.PortRef), ExposePort: port.Settings, CreatedAt: port.CreatedAt.UTC()}
}

func describePortToken(token store.PortToken) api.PortToken {
	return api.PortToken{ID: token.ID, CreatedAt: token.CreatedAt.UTC(), ExpiresAt: token.ExpiresAt.UTC()}
}
