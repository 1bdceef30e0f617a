package vaultinject

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	signingKey  = "grants"
	grantIssuer = "yurt"
	grantLife   = time.Minute
	scopesClaim = "scopes"

	sandboxRole = "sandbox"
	forgetRole  = "forget"
)

// audience keeps a grant for one role from working for the other.
func (m Mounts) audience(role string) string { return m.Auth + "/" + role }

// Grant returns a JWT that a gateway can exchange, for a minute, for a token with
// the sandbox's scopes, and the sandbox scope of each of its ancestors.
func (k *Keeper) Grant(ctx context.Context, t Tenant) (Secret, error) {
	return k.grantAt(ctx, t, sandboxRole, time.Now())
}

func (k *Keeper) grantAt(ctx context.Context, t Tenant, role string, now time.Time) (Secret, error) {
	if t.Scope(api.ScopeSandbox) == "" {
		return Secret{}, invalid("%.80q is not a sandbox's id", t.Sandbox)
	}
	ancestors, err := t.ancestorScopes()
	if err != nil {
		return Secret{}, err
	}
	claims := object{
		"iss": grantIssuer, "aud": k.mounts.audience(role), "sub": t.Sandbox,
		"iat": now.Unix(), "nbf": now.Unix(), "exp": now.Add(grantLife).Unix(),
		// An ancestor's credential may point at a path that was granted to its scope alone.
		scopesClaim: append(t.Scopes(), ancestors...),
	}
	for _, kind := range kindsNarrowestFirst {
		if scope := t.Scope(kind); scope != "" {
			claims[string(kind)] = scope
		}
	}
	// An unused slot has no claim at all: an empty one would leave a path in the policy.
	for slot, scope := range ancestors {
		claims[ancestorClaim(slot)] = scope
	}
	jwt, err := k.sign(ctx, claims)
	if err != nil {
		return Secret{}, unavailable("sign the sandbox's grant", err)
	}
	return NewSecret(jwt), nil
}

func (k *Keeper) sign(ctx context.Context, claims object) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"ES256","typ":"JWT"}`)) + "." + encode(payload)
	reply, err := k.client.Logical().WriteWithContext(ctx, k.mounts.Transit+"/sign/"+signingKey, object{
		"input": base64.StdEncoding.EncodeToString([]byte(signed)), "marshaling_algorithm": "jws",
	})
	if err != nil {
		return "", err
	} else if reply == nil {
		return "", errEmptyReply
	}
	// Transit puts "vault:v1:" before the signature.
	signature, _ := reply.Data["signature"].(string)
	return signed + "." + signature[strings.LastIndexByte(signature, ':')+1:], nil
}

// Forget removes the sandbox's entity from Vault, which stops its tokens working.
// It is idempotent. Close the sandbox's Session first: a token that has stopped
// working cannot be revoked, and its leases last until it expires.
func (k *Keeper) Forget(ctx context.Context, sandbox string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	grant, err := k.grantAt(ctx, Tenant{Sandbox: sandbox}, forgetRole, time.Now())
	if err != nil {
		return err
	}
	auth, err := exchange(ctx, k.anonymous, k.mounts, forgetRole, grant)
	if err == nil {
		_, err = withToken(k.anonymous, auth.ClientToken).Logical().DeleteWithContext(ctx, "identity/entity/id/"+auth.EntityID)
	}
	if err != nil {
		return unavailable("remove the sandbox's identity", err)
	}
	return nil
}

func exchange(ctx context.Context, anonymous *vault.Client, m Mounts, role string, grant Secret) (*vault.SecretAuth, error) {
	reply, err := anonymous.Logical().WriteWithContext(ctx, m.loginPath(), object{"role": role, "jwt": grant.Reveal()})
	if err != nil {
		return nil, err
	} else if reply == nil || reply.Auth == nil {
		return nil, errEmptyReply
	}
	return reply.Auth, nil
}
