package gateway

import (
	"context"
	"maps"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

const prepareTimeout = 20 * time.Second

// preparation is what a guest has been given.
type preparation struct {
	root string
	env  map[string]string
}

// prepare gives the guest its root and its placeholders. A guest can refuse, which
// harms only itself, so a failure is reported and holds no policy back.
func (p *policies) prepare(ctx context.Context, n *network) {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	select {
	case n.preparing <- struct{}{}:
		defer func() { <-n.preparing }()
	case <-ctx.Done():
		return
	}
	problem := p.giveTrust(ctx, n)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unprepared = problem
}

func (p *policies) giveTrust(ctx context.Context, n *network) (problem string) {
	n.mu.Lock()
	root, credentials, before, serving := n.root, n.credentials, n.prepared, n.egress
	n.mu.Unlock()
	issuer, err := p.services.Authority.Issuer(root)
	if err != nil {
		return "the gateway cannot get its certificate from Vault"
	}
	serving.UseRoot(issuer.RootID)
	wanted := &preparation{root: issuer.RootID, env: map[string]string{}}
	for _, credential := range credentials {
		if variable, text := vaultinject.Placeholder(credential.Name, credential.Terms); variable != "" {
			wanted.env[variable] = text
		}
	}
	if before != nil && before.root == wanted.root && maps.Equal(before.env, wanted.env) {
		return ""
	}

	guest, err := p.guests.get(ctx, n.sandbox)
	if err == nil {
		err = agent.Client{Transport: guest}.Trust(ctx, agent.Trust{Root: issuer.RootPEM, Env: wanted.env})
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.root, n.prepared = wanted.root, wanted; err != nil {
		n.prepared = nil
		return "the guest did not take the gateway's root: " + agent.Printable(err.Error(), 200)
	}
	return ""
}
