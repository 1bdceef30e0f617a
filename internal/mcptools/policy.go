package mcptools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// A server's sandboxes have these labels. PostgreSQL holds the second as it does a quota.
const serverLabel, limitLabel = "yurt.mcp", "yurt.mcp.limit"

// fingerprint is the value of serverLabel.
func (p Policy) fingerprint() string {
	text, _ := json.Marshal(p)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

func (p Policy) labels() map[string]string {
	return map[string]string{serverLabel: p.fingerprint(), limitLabel: strconv.Itoa(p.Sandboxes)}
}

func (p Policy) ttlSeconds() int { return int(p.TTL / time.Second) }

func (p Policy) isDefault() bool {
	return reflect.DeepEqual(p, Policy{Templates: []string{api.DefaultTemplate}, TTL: defaultTTL, Sandboxes: defaultSandboxes})
}

// exceededBy names what a sandbox has beyond the policy, or is "".
func (p Policy) exceededBy(sandbox api.Sandbox) string {
	network := cmp.Or(sandbox.Network, &api.Network{})
	over := func(has, allowed int) bool { return allowed != 0 && has > allowed }
	// Fewer allows can be wider, since one that names a host limits a wildcard.
	asNarrow := len(network.Allow) == 0 || within(network.Allow, p.Network.Allow) && within(p.Network.Allow, network.Allow) && within(p.Network.Deny, network.Deny)
	switch size := sandbox.Resources; {
	case !asNarrow || !onlyLists(*network):
		return "network"
	case !within(network.Credentials, p.Network.Credentials) || sandbox.UserID != p.UserID:
		return "credentials"
	case over(size.VCPUs, p.Size.VCPUs) || over(size.MemoryMB, p.Size.MemoryMB) || over(size.DiskMB, p.Size.DiskMB):
		return "size"
	case len(sandbox.Volumes) > 0:
		return "volumes"
	case sandbox.AllPorts != nil && sandbox.AllPorts.Public && !p.PublicPorts:
		return "ports"
	// Its time starts when it is ready.
	case sandbox.OnExpiry != api.ExpiryDelete || sandbox.ExpiresAt == nil && sandbox.State != api.StateCreating:
		return "time to live"
	}
	return ""
}

// onlyLists is false for a network with any field that a policy does not compare, so that a new one refuses.
func onlyLists(network api.Network) bool {
	network.Allow, network.Deny, network.Credentials = nil, nil, nil
	return reflect.ValueOf(network).IsZero()
}

func within[T any](some, all []T) bool {
	for _, one := range some {
		if !slices.ContainsFunc(all, func(other T) bool { return reflect.DeepEqual(one, other) }) {
			return false
		}
	}
	return true
}

// own refuses a sandbox that this policy did not make, or that has been widened since.
func (s *server) own(ctx context.Context, id string) (api.Sandbox, error) {
	sandbox, err := s.client.Sandbox(ctx, id)
	if api.CodeOf(err) == api.CodeSandboxNotFound || err == nil && sandbox.Metadata[serverLabel] != s.fingerprint() {
		return sandbox, api.Problemf(api.CodeSandboxNotFound, "this server has no sandbox %s", id)
	}
	if err != nil || gone(sandbox) {
		return sandbox, err
	}
	widened := s.exceededBy(sandbox)
	if widened == "" && !s.PublicPorts {
		ports, err := s.client.Ports(ctx, id)
		if err != nil {
			return sandbox, err
		}
		if slices.ContainsFunc(ports, func(port api.Port) bool { return port.Public }) {
			widened = "ports"
		}
	}
	if widened != "" {
		return sandbox, fmt.Errorf("someone has changed the %s of sandbox %s beyond this server's policy, so no tool works on it. Use another, or ask the user to undo that", widened, id)
	}
	return sandbox, nil
}

func gone(sandbox api.Sandbox) bool {
	return sandbox.State == api.StateDeleting || sandbox.State == api.StateDeleted
}

// target is the argument of every tool that works on one sandbox.
type target struct {
	Sandbox string `json:"sandbox" jsonschema:"The sandbox's id."`
}

// enter gives the id of a sandbox that may be worked in, and starts its time to live again.
func (s *server) enter(ctx context.Context, in target) (string, error) {
	if s.confinedTo != "" {
		return s.confinedTo, nil
	}
	sandbox, err := s.own(ctx, in.Sandbox)
	switch {
	case err != nil:
	case gone(sandbox):
		err = api.Problemf(api.CodeSandboxNotFound, "sandbox %s has been deleted: %s", sandbox.ID, sandbox.Reason)
	// A burst of calls renews it once, and a longer time that someone gave it stays.
	case sandbox.ExpiresAt != nil && time.Until(*sandbox.ExpiresAt) < s.TTL-s.TTL/100:
		_, err = s.client.UpdateSandbox(ctx, sandbox.ID, api.UpdateSandbox{TTLSeconds: new(s.ttlSeconds()), ExtendOnly: true})
	}
	return sandbox.ID, err
}
