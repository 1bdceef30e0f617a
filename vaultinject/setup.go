package vaultinject

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// Setup gives Vault the mounts, keys, roles and policies that Yurt needs. It is
// idempotent. No running service should hold a token that can call it.
func Setup(ctx context.Context, operator *vault.Client, m Mounts) error {
	if err := m.Check(); err != nil {
		return err
	}
	for _, step := range []struct {
		doing string
		run   func(context.Context, *vault.Client, Mounts) error
	}{
		{"mount the engines", mountEngines},
		{"write the policies", writePolicies},
		{"configure grants", configureGrants},
		{"make the key that wraps snapshot keys", ensureWrappingKey},
		{"make the egress root", ensureRoot},
		{"configure the credential store", configureStore},
	} {
		if err := step.run(ctx, operator, m); err != nil {
			return fmt.Errorf("%s in Vault: %w", step.doing, err)
		}
	}
	return nil
}

func mountEngines(ctx context.Context, operator *vault.Client, m Mounts) error {
	mounted, err := operator.Sys().ListMountsWithContext(ctx)
	if err != nil {
		return err
	}
	for path, wanted := range map[string]*vault.MountInput{
		m.Credentials: {Type: "kv", Description: "Yurt's credentials", Options: map[string]string{"version": "2"}},
		m.Transit:     {Type: "transit", Description: "Signs Yurt's grants and wraps its snapshot keys"},
		m.PKI:         {Type: "pki", Description: "The roots that Yurt's guests trust", Config: vault.MountConfigInput{MaxLeaseTTL: rootLife}},
	} {
		if found := mounted[path+"/"]; found == nil {
			err = operator.Sys().MountWithContext(ctx, path, wanted)
		} else if found.Type != wanted.Type || found.Options["version"] != wanted.Options["version"] {
			err = fmt.Errorf("%s is another kind of engine; choose another mount", path)
		}
		if err != nil {
			return err
		}
	}
	methods, err := operator.Sys().ListAuthWithContext(ctx)
	if err != nil || methods[m.Auth+"/"] != nil {
		return err
	}
	return operator.Sys().EnableAuthWithOptionsWithContext(ctx, m.Auth, &vault.EnableAuthOptions{Type: "jwt", Description: "Yurt's sandboxes"})
}

func authAccessor(ctx context.Context, operator *vault.Client, m Mounts) (string, error) {
	methods, err := operator.Sys().ListAuthWithContext(ctx)
	if err != nil {
		return "", err
	}
	method := methods[m.Auth+"/"]
	if method == nil || method.Type != "jwt" {
		return "", fmt.Errorf("auth/%s is not Yurt's JWT auth method", m.Auth)
	}
	return method.Accessor, nil
}

func writePolicies(ctx context.Context, operator *vault.Client, m Mounts) error {
	accessor, err := authAccessor(ctx, operator, m)
	if err != nil {
		return err
	}
	for name, rules := range Policies(m, accessor) {
		if err := operator.Sys().PutPolicyWithContext(ctx, name, rules); err != nil {
			return err
		}
	}
	return nil
}

func configureStore(ctx context.Context, operator *vault.Client, m Mounts) error {
	// A new KV engine refuses calls until it has finished upgrading itself.
	for began := time.Now(); ; {
		_, err := operator.Logical().WriteWithContext(ctx, m.Credentials+"/config", object{"max_versions": 1})
		if statusOf(err) != http.StatusBadRequest || time.Since(began) > 30*time.Second || !beacon.Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

func configureGrants(ctx context.Context, operator *vault.Client, m Mounts) error {
	keys, err := ensureSigningKey(ctx, operator, m)
	if err != nil {
		return err
	}
	mount := "auth/" + m.Auth
	config := object{"jwt_validation_pubkeys": keys, "jwt_supported_algs": []string{"ES256"}, "bound_issuer": grantIssuer}
	if _, err := operator.Logical().WriteWithContext(ctx, mount+"/config", config); err != nil {
		return err
	}
	mappings := object{}
	for _, claim := range scopeClaims() {
		mappings[claim] = claim
	}
	for name, role := range map[string]object{
		sandboxRole: {"token_type": "service", "token_period": "5m", "claim_mappings": mappings, "groups_claim": scopesClaim},
		forgetRole:  {"token_type": "batch", "token_ttl": "30s"},
	} {
		role["role_type"], role["user_claim"], role["clock_skew_leeway"] = "jwt", "sub", "15s"
		role["bound_audiences"] = []string{m.audience(name)}
		role["token_policies"], role["token_no_default_policy"] = []string{m.rolePolicy(name)}, true
		if _, err := operator.Logical().WriteWithContext(ctx, mount+"/role/"+name, role); err != nil {
			return err
		}
	}
	return nil
}

// ensureSigningKey returns the public half of each version of the key.
func ensureSigningKey(ctx context.Context, operator *vault.Client, m Mounts) (public []string, err error) {
	path := m.Transit + "/keys/" + signingKey
	if _, err := operator.Logical().WriteWithContext(ctx, path, object{"type": "ecdsa-p256"}); err != nil {
		return nil, err
	}
	reply, err := operator.Logical().ReadWithContext(ctx, path)
	if err != nil {
		return nil, err
	}
	var versions map[string]struct {
		PublicKey string `json:"public_key"`
	}
	if reply == nil || decode(reply.Data["keys"], &versions) != nil {
		return nil, errEmptyReply
	}
	for _, version := range versions {
		public = append(public, version.PublicKey)
	}
	slices.Sort(public)
	return public, nil
}
