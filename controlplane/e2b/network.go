package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/internal/requestlog"
)

// These keys of a sandbox's metadata stand in for options that the SDKs lack.
const (
	credentialsKey = "yurt.credentials"
	userIDKey      = "yurt.user_id"
	maxUserID      = 256
)

func (s *server) routeNetwork() {
	s.route("PUT /sandboxes/{id}/network", "setNetwork", s.updateNetwork)
}

// egressOptions is the part of a create's network that is about what leaves the sandbox.
type egressOptions struct {
	AllowOut    []string    `json:"allowOut"`
	DenyOut     []string    `json:"denyOut"`
	Rules       egressRules `json:"rules"`
	EgressProxy any         `json:"egressProxy"`
	DNSServers  any         `json:"dnsServers"`
}

// egressView is the same part of a sandbox's description.
type egressView struct {
	AllowOut []string    `json:"allowOut,omitempty"`
	DenyOut  []string    `json:"denyOut,omitempty"`
	Rules    egressRules `json:"rules,omitempty"`
}

func (o egressOptions) translateEgress(allowInternet *bool) (t controlplane.Translated, err error) {
	switch {
	case o.EgressProxy != nil:
		return t, unsupported("network.egressProxy", "the operator's --upstream-proxy holds for every sandbox")
	case o.DNSServers != nil:
		return t, unsupported("network.dnsServers", "the gateway answers every query, whichever server it is sent to")
	}
	t.From = api.E2BLists{AllowOut: o.AllowOut, DenyOut: o.DenyOut, NoInternet: isOff(allowInternet)}
	if t.Allow, t.Deny, err = translateLists(t.From); err == nil {
		t.Headers, err = o.Rules.headers()
	}
	return t, err
}

// readMetadata gives create the user and the credentials that its metadata names.
func readMetadata(create *api.CreateSandbox) error {
	for key := range create.Metadata {
		if strings.HasPrefix(key, "yurt.") && key != credentialsKey && key != userIDKey {
			return unsupported(fmt.Sprintf("the metadata key %.128q", key), "of those that start with yurt., it knows "+credentialsKey+" and "+userIDKey)
		}
	}
	if create.UserID = create.Metadata[userIDKey]; utf8.RuneCountInString(create.UserID) > maxUserID {
		return invalid("the metadata %s has over %d characters", userIDKey, maxUserID)
	}
	listed := strings.Split(create.Metadata[credentialsKey], ",")
	create.Network = &api.Network{Credentials: slices.DeleteFunc(listed, func(name string) bool { return strings.TrimSpace(name) == "" })}
	return nil
}

// createWithEgress makes the sandbox, under these options and any credentials that its metadata names.
func (s *server) createWithEgress(ctx context.Context, c call, create api.CreateSandbox, options egressOptions, allowInternet *bool) (api.Sandbox, error) {
	translated, err := options.translateEgress(allowInternet)
	if err = cmp.Or(err, readMetadata(&create), checkPlaceholders(create.Env, translated.Headers)); err != nil {
		return api.Sandbox{}, err
	}
	sandbox, err := s.service.CreateTranslated(ctx, c.caller, create, translated)
	requestlog.NoteSandbox(ctx, sandbox.ID)
	if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Code == api.CodeCredentialNotFound {
		// The SDKs take a create's 404 for a missing template.
		err = invalid("the metadata %s: %s", credentialsKey, problem.Detail)
	}
	return sandbox, err
}

func (s *server) updateNetwork(ctx context.Context, c call) error {
	var in struct {
		egressOptions
		AllowInternet *bool `json:"allow_internet_access"`
	}
	sandbox, err := s.readFor(ctx, c, &in)
	translated, translateErr := in.translateEgress(in.AllowInternet)
	if err = cmp.Or(err, translateErr); err == nil {
		err = s.service.SetTranslated(ctx, c.caller, sandbox.ID, translated)
	}
	return c.done(err)
}

func describeEgress(sandbox api.Sandbox) (_ egressView, allowInternet bool) {
	network := cmp.Or(sandbox.Network, &api.Network{})
	lists := network.E2B
	if lists == nil {
		lists = listsOf(*network)
	}
	return egressView{lists.AllowOut, lists.DenyOut, describeRules(network.Headers)}, !lists.NoInternet
}
