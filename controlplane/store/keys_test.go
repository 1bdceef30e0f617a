package store

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (y tenancy) issue(grant Grant, attempt Attempt) (api.IssuedKey, error) {
	return y.Issue(y.Context(), y.Identity, y.Identity.Tenant, grant, attempt)
}

func (y tenancy) token(sandbox string, perMinute *int64) api.IssuedKey {
	return Must(y.issue(Grant{Role: api.RoleSandbox, Sandbox: sandbox, RequestsPerMinute: perMinute}, Attempt{}))(y)
}

func TestKeysAndTenants(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, replica, ctx := openStore(t, url), openStore(t, url), t.Context()
	admitted := func(t *testing.T, requests int, secret string, meter Meter) int {
		return race(t, requests, api.CodeRateLimited, func(i int) error { _, err := []*Store{s, replica}[i%2].Admit(ctx, secret, meter); return err })
	}

	t.Run("a repeat gets the same secret, which the database alone does not give", func(t *testing.T) {
		y := newTenancy(t, s)
		grant, attempt := Grant{Name: "ci", Role: api.RoleMember}, Attempt{Project: y.Identity.Project, Key: "k", RequestHash: []byte{1}}
		first := Must(y.issue(grant, attempt))(t)
		Equal(t, "the repeat's answer", Must(y.issue(grant, attempt))(t), first)
		Equal(t, "the key's id", Must(s.Authenticate(ctx, first.Secret))(t).KeyID, first.ID)
		_, err := s.Authenticate(ctx, Must(y.project("one").issue(grant, attempt))(t).Secret)
		wantRefusal(t, err, api.CodeUnauthorized, "unknown")
	})

	t.Run("nothing outlives its maker's expiry", func(t *testing.T) {
		y := newTenancy(t, s)
		maker := Must(y.issue(Grant{Name: "brief", Role: api.RoleAdmin, TTL: time.Hour}, Attempt{}))(t)
		y.Identity = Must(s.Authenticate(ctx, maker.Secret))(t)
		for ttl, capped := range map[time.Duration]bool{0: true, 2 * time.Hour: true, time.Minute: false} {
			made := Must(y.issue(Grant{Name: "made", Role: api.RoleAdmin, TTL: ttl}, Attempt{}))(t)
			Equal(t, "how its expiry compares with its maker's", made.ExpiresAt.Compare(*maker.ExpiresAt), map[bool]int{true: 0, false: -1}[capped])
		}
	})

	t.Run("a sandbox has only so many tokens, and the ended ones are forgotten", func(t *testing.T) {
		y := newTenancy(t, s)
		grant := Grant{Role: api.RoleSandbox, Sandbox: y.running(256).ID}
		Equal(t, "the tokens made", race(t, maxTokensInSandbox+9, api.CodeQuotaExceeded, func(int) error { _, err := y.issue(grant, Attempt{}); return err }), maxTokensInSandbox)
		revoked := Must(s.Tokens(ctx, grant.Sandbox))(t)[0].ID
		wantRefusal(t, s.Revoke(ctx, y.running(256).ID, revoked, ""), api.CodeKeyNotFound, revoked)
		Check(t, s.Revoke(ctx, grant.Sandbox, revoked, ""))
		y.token(grant.Sandbox, nil)
		Check(t, errors.Join(s.exec(ctx, `UPDATE api_keys SET created_at = '2000-01-01' WHERE sandbox_id = $1`, grant.Sandbox), s.ForgetEnded(ctx)))
		Equal(t, "the tokens left", len(Must(s.Tokens(ctx, grant.Sandbox))(t)), maxTokensInSandbox)
		Equal(t, "why the revoked one has ended", Must(s.Ended(ctx, []string{revoked}))(t)[revoked], "is unknown")
	})

	t.Run("a key that is pasted for its id is not echoed", func(t *testing.T) {
		y := newTenancy(t, s)
		err := s.Revoke(ctx, "", y.secret, "")
		Equal(t, "whether "+string(api.CodeOf(err))+" shows it", strings.Contains(err.Error(), bareKey(y.secret)), false)
	})

	// At 4 a minute, no allowance grows by a request while these run.
	t.Run("a rate holds across replicas and projects", func(t *testing.T) {
		one := newTenancy(t, s)
		two := one.project("two")
		Equal(t, "the requests with no limit", admitted(t, 20, one.secret, Ordinary), 20)
		one.limit(api.ScopeOrg, api.Quota{RequestsPerMinute: new(int64(4))})
		one.limit(api.ScopeProject, api.Quota{RequestsPerMinute: new(int64(3))})
		Equal(t, "the project's requests", admitted(t, 20, one.secret, Ordinary), 3)
		Equal(t, "the other's, of which the refused ones took none", admitted(t, 20, two.secret, Ordinary), 1)
		_, err := s.Admit(ctx, two.secret, Ordinary)
		wantRefusal(t, err, api.CodeRateLimited, "the organisation is over its limit of 4")
		if limited, _ := errors.AsType[RateLimited](err); limited.Wait < time.Second || limited.Wait > 15*time.Second {
			t.Errorf("the wait is %v", limited.Wait)
		}
		Equal(t, "an admin's administration", admitted(t, 20, one.secret, Administration), 20)
		Equal(t, "a member's", admitted(t, 20, Must(one.issue(Grant{Name: "m", Role: api.RoleMember}, Attempt{}))(t).Secret, Administration), 0)
		Check(t, s.exec(ctx, `UPDATE allowances SET full_at = full_at - interval '30 seconds'`))
		Equal(t, "the requests half a minute later", admitted(t, 20, two.secret, Ordinary), 2)
	})

	t.Run("tokens leave half of an allowance to keys", func(t *testing.T) {
		y := newTenancy(t, s)
		sandbox := y.running(256).ID
		y.limit(api.ScopeProject, api.Quota{RequestsPerMinute: new(int64(4))})
		Equal(t, "the requests of a token with a limit", admitted(t, 20, y.token(sandbox, new(int64(1))).Secret, Ordinary), 1)
		Equal(t, "another token's", admitted(t, 20, y.token(sandbox, nil).Secret, Ordinary), 1)
		Equal(t, "the key's", admitted(t, 20, y.secret, Ordinary), 2)
	})

	t.Run("a project is deleted or gets a sandbox, never both", func(t *testing.T) {
		for range 30 {
			y := newTenancy(t, s)
			Check(t, s.Revoke(ctx, "", y.KeyID, ""))
			deleted := make(chan error)
			go func() { deleted <- replica.DeleteTenant(ctx, y.Identity.Tenant, "") }()
			if _, err := y.insert(256); err == nil {
				wantRefusal(t, <-deleted, api.CodeNotEmpty, "sandboxes")
			} else {
				wantRefusal(t, err, api.CodeProjectNotFound, "deleted")
				Check(t, <-deleted)
				_, _, err = s.CreateKey(ctx, NewKey{Organisation: y.organisation, Project: "one", Name: "key"})
				wantRefusal(t, err, api.CodeProjectExists, "deleted")
			}
		}
	})
}
