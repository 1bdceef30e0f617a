package controlplane

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// headersPatience is more than a create can wait, for a build, before it is recorded.
const headersPatience = 15 * time.Minute

// Translated is a network that was given in E2B's terms.
type Translated struct {
	Allow, Deny []api.Rule
	From        api.E2BLists
	// Headers has the values of the headers that each host gets.
	Headers map[string]map[string]string
}

// CreateTranslated is CreateSandbox, which takes only the credentials from create's own network.
// The values are in Vault before the sandbox is recorded, so it never runs without them.
func (s *Service) CreateTranslated(ctx context.Context, caller Caller, create api.CreateSandbox, translated Translated) (sandbox api.Sandbox, err error) {
	credentials := cmp.Or(create.Network, &api.Network{}).Credentials
	err = s.withNetwork(ctx, caller, translated, credentials, func(network api.Network, put func() error) error {
		create.Network = &network
		if err := put(); err != nil {
			// A repeat gets its answer even if a secret, or Vault, has gone since.
			if _, recallErr := s.store.Recall(ctx, caller.attempt("create", create)); recallErr != nil {
				return err
			}
		}
		sandbox, err = s.createStandard(ctx, caller, create, nil)
		return err
	})
	return sandbox, err
}

// SetTranslated is SetNetwork, but keeps the sandbox's credentials.
func (s *Service) SetTranslated(ctx context.Context, caller Caller, id string, translated Translated) error {
	return s.withNetwork(ctx, caller, translated, nil, func(network api.Network, put func() error) error {
		row, err := s.owned(ctx, caller, id)
		// With the same rules as before, neither Vault's outage nor a deleted secret holds the lists back.
		if err == nil && headersID(&network) != headersID(row.Network) {
			err = put()
		}
		if err != nil {
			return err
		}
		return s.replaceNetwork(ctx, caller, row, network)
	})
}

// withNetwork calls use with the network in its standard form, and a way to put its
// headers in Vault. They are purged afterwards unless a sandbox has them.
func (s *Service) withNetwork(ctx context.Context, caller Caller, translated Translated, credentials []string, use func(_ api.Network, put func() error) error) error {
	network, networkErr := standardNetwork(api.Network{Allow: translated.Allow, Deny: translated.Deny, Credentials: credentials})
	headers, headersErr := vaultinject.ParseHeaders(translated.Headers)
	if err := cmp.Or(networkErr, headersErr, tooLarge("the policy", len(asJSON(translated.From)), maxPolicyBytes)); err != nil {
		return err
	}
	if network.E2B = &translated.From; len(translated.Headers) == 0 {
		return use(network, func() error { return nil })
	}

	key, err := s.tokenKey(ctx)
	if err != nil {
		return err
	}
	// The same rules get the same id, so a repeated create is the same request. It is
	// keyed, so that nobody can try guesses at a value against the database.
	digest := key.derive(fmt.Sprintf("header rules\n%d\n%s", caller.Project, headers.Text().Reveal()))
	network.Headers = &api.HeaderRules{ID: hex.EncodeToString(digest[:16]), Hosts: headers.Describe()}
	if err := s.store.HoldHeaders(ctx, store.HeaderRules{ID: network.Headers.ID, Project: caller.Project}, headersPatience); err != nil {
		return err
	}
	err = use(network, func() error { return s.putHeaders(ctx, caller.Project, network.Headers.ID, headers) })
	if s.store.ReleaseHeaders(s.life, network.Headers.ID) == nil && err != nil {
		s.dropHeaders(s.life, caller.Project, &network)
	}
	return err
}

func (s *Service) putHeaders(ctx context.Context, project store.ProjectID, id string, headers vaultinject.Headers) error {
	if names := headers.Secrets(); len(names) > 0 {
		absent, err := s.store.AbsentSecrets(ctx, project, names)
		if err != nil {
			return err
		} else if len(absent) > 0 {
			return invalid("the rules name the secret %q, which this project does not have; create it first", absent[0])
		}
	}
	// A write that was cut off could land after the purge.
	return s.vault.PutHeaders(s.life, projectScope(project), id, headers)
}

// headersID is "" for a network with none.
func headersID(network *api.Network) string {
	if network == nil || network.Headers == nil {
		return ""
	}
	return network.Headers.ID
}

// dropHeaders purges the network's, unless a sandbox still has them. If that fails, the leader does it later.
func (s *Service) dropHeaders(ctx context.Context, project store.ProjectID, network *api.Network) {
	if id := headersID(network); id != "" {
		_ = s.purgeHeaders(ctx, store.HeaderRules{ID: id, Project: project})
	}
}

func (s *Service) purgeHeaders(ctx context.Context, rules store.HeaderRules) error {
	return s.writingVault(ctx, func() error {
		return s.store.PurgeHeaders(ctx, rules.ID, func() error { return s.vault.DeleteHeaders(ctx, projectScope(rules.Project), rules.ID) })
	})
}

func (s *Service) sweepHeaders(ctx context.Context) error {
	unused, err := s.store.UnusedHeaders(ctx)
	for i := 0; err == nil && i < len(unused); i++ {
		err = s.purgeHeaders(ctx, unused[i])
	}
	return err
}
