package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// ExtendNetwork adds entries to whatever the policy then is, so that it undoes no other call's change.
func (s *Service) ExtendNetwork(ctx context.Context, caller Caller, id string, more api.ExtendNetwork) (extended api.Network, _ error) {
	row, err := s.owned(ctx, caller, id)
	if err == nil {
		more.Allow, more.Deny, err = standardLists(more.Allow, more.Deny)
	}
	if err != nil {
		return extended, err
	}
	if len(more.Allow)+len(more.Deny) == 0 {
		return extended, invalid("give an entry in allow or in deny")
	}
	_, err = s.changeNetwork(ctx, caller, row, func(change store.Change) (store.NetworkVersion, error) {
		return s.store.EditNetwork(s.life, change, func(network api.Network) (_ api.Network, err error) {
			network.E2B = nil
			network.Allow, network.Deny, err = standardLists(withRules(network.Allow, more.Allow), withRules(network.Deny, more.Deny))
			extended = network
			return network, err
		})
	})
	return extended, err
}

func withRules(rules, more []api.Rule) []api.Rule {
	has := map[string]bool{}
	for _, rule := range rules {
		has[asJSON(rule)] = true
	}
	for _, rule := range more {
		if text := asJSON(rule); !has[text] {
			rules, has[text] = append(rules, rule), true
		}
	}
	return rules
}
