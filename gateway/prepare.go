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

// prepare gives the guest its root and its placeholders, in the background. A guest
// can refuse or stall, which harms only itself, so that holds no policy back.
func (p *policies) prepare(n *network) (done <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.outdated = true; n.preparing != nil {
		return n.preparing
	}
	n.preparing = make(chan struct{})
	go func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for n.outdated {
			n.outdated = false
			n.mu.Unlock()
			problem := p.giveTrust(n)
			n.mu.Lock()
			n.unprepared = problem
		}
		close(n.preparing)
		n.preparing = nil
	}()
	return n.preparing
}

func (p *policies) giveTrust(n *network) (problem string) {
	ctx, cancel := context.WithTimeout(context.Background(), prepareTimeout)
	defer cancel()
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
