package store

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestSecretsAndHeaderRules(t *testing.T) {
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	tenantOf := func(organisation string) Tenant {
		_, key, err := s.CreateKey(ctx, NewKey{Organisation: organisation, Project: "project", Name: "key"})
		Check(t, err)
		return Must(s.Authenticate(ctx, key))(t).Tenant
	}
	tenant, stranger := tenantOf("org"), tenantOf("stranger")
	succeed := func() error { return nil }
	create := func(owner Tenant, name string, write error) error {
		_, err := s.CreateSecret(ctx, SecretKey{owner.Project, name}, nil, Change{Tenant: owner}, func() error { return write })
		return err
	}
	hold := func(id string, patience time.Duration) api.Network {
		Check(t, s.HoldHeaders(ctx, HeaderRules{id, tenant.Project}, patience))
		return api.Network{Headers: &api.HeaderRules{ID: id, Hosts: []api.HostHeaders{{Host: "a.test", Secrets: []string{"named"}}}}}
	}
	id := Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: tenant.Project, Host: "host", Network: new(hold("first", time.Hour))}, Attempt{}, nil))(t).ID

	t.Run("the revision rises with each change to a secret that the rules name", func(t *testing.T) {
		named := func() string { return Must(s.Secret(ctx, tenant.Project, "named"))(t).ID }
		for _, step := range []struct {
			name        string
			do          func() error
			rises, live bool
		}{
			{"another project's", func() error { return create(stranger, "named", nil) }, false, false},
			{"its creation", func() error { return create(tenant, "named", nil) }, true, true},
			{"another name", func() error { return create(tenant, "other", nil) }, false, true},
			{"an update", func() error { _, err := s.UpdateSecret(ctx, named(), nil, Change{}, succeed); return err }, true, true},
			{"its deletion", func() error { return s.DeleteSecret(ctx, named(), Change{}) }, true, false},
			{"a purge", func() error { return s.PurgeSecret(ctx, SecretKey{tenant.Project, "named"}, succeed) }, false, false},
			{"the name's reuse", func() error { return create(tenant, "named", nil) }, true, true},
		} {
			before := Must(s.Egress(ctx, id))(t).Revision
			Check(t, step.do())
			after := Must(s.Egress(ctx, id))(t)
			Equal(t, "whether it rose, fell and had the secret after "+step.name,
				[3]bool{before.Before(after.Revision), after.Before(before), len(after.Secrets) == 1}, [3]bool{step.rises, false, step.live})
		}
		Equal(t, "its users", fmt.Sprint(Must(s.UsingSecret(ctx, SecretKey{tenant.Project, "named"}))(t)), "map[host:["+id+"]]")
		Equal(t, "those of another project's", len(Must(s.UsingSecret(ctx, SecretKey{stranger.Project, "named"}))(t)), 0)
	})

	t.Run("a write that Vault may have half taken is purged, and a live one is not", func(t *testing.T) {
		refused, key := errors.New("refused"), SecretKey{tenant.Project, "stranded"}
		Equal(t, "the error", errors.Is(create(tenant, key.Name, refused), refused), true)
		Equal(t, "what is to be purged", fmt.Sprint(Must(s.UnpurgedSecrets(ctx))(t)), fmt.Sprint([]SecretKey{key}))
		Check(t, create(tenant, key.Name, nil))
		Equal(t, "a second create", errors.Is(create(tenant, key.Name, refused), ErrConflict), true)
		Check(t, s.PurgeSecret(ctx, key, func() error { return errors.New("a live value was removed") }))
		Contains(t, "the refusal to delete the project", fmt.Sprint(s.DeleteTenant(ctx, stranger, "")), "secrets")
	})

	t.Run("rules are purged once no call holds them and no sandbox can come back to them", func(t *testing.T) {
		wantPurged := func(when, want string) {
			t.Helper()
			unused, purged := Must(s.UnusedHeaders(ctx))(t), ""
			for _, rules := range []string{"first", "second", "lapsed"} {
				Check(t, s.PurgeHeaders(ctx, rules, func() error { purged += rules; return nil }))
			}
			Equal(t, "what is purged "+when, purged, want)
			Equal(t, "whether any were listed", len(unused) > 0, want != "")
		}
		Check(t, s.ReleaseHeaders(ctx, "first"))
		second, lapsed := hold("second", time.Hour), hold("lapsed", -time.Second)
		hold("second", time.Hour)
		Check(t, s.ReleaseHeaders(ctx, "second"))
		wantPurged("while one of two calls holds the second", "lapsed")

		Check(t, s.exec(ctx, `UPDATE sandboxes SET state = 'running' WHERE id = $1`, id))
		change := Change{Tenant: tenant, Sandbox: id}
		_, err := s.SetNetwork(ctx, lapsed, change)
		Equal(t, "whether purged rules are refused", errors.Is(err, ErrConflict), true)
		version := Must(s.SetNetwork(ctx, second, change))(t).Version
		Check(t, s.ReleaseHeaders(ctx, "second"))
		wantPurged("while the change could be withdrawn", "")
		Check(t, s.SettleNetwork(ctx, id, version, second))
		wantPurged("once it is settled", "first")
		Check(t, s.exec(ctx, `UPDATE sandboxes SET state = 'deleted' WHERE id = $1`, id))
		wantPurged("once the sandbox is deleted", "second")
	})

	t.Run("only a network in E2B's terms keeps the credentials", func(t *testing.T) {
		kept := Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: tenant.Project, Host: "host"}, Attempt{}, nil))(t).ID
		Must(s.db.Exec(ctx, `UPDATE sandboxes SET state = 'running' WHERE id = $1`, kept))(t)
		set := func(network api.Network) string {
			return fmt.Sprint(Must(s.SetNetwork(ctx, network, Change{Tenant: tenant, Sandbox: kept}))(t).Network.Credentials)
		}
		Equal(t, "Yurt's own", set(api.Network{Credentials: []string{"github"}}), "[github]")
		Equal(t, "E2B's after it", set(api.Network{E2B: &api.E2BLists{}}), "[github]")
		Equal(t, "Yurt's own, with none", set(api.Network{}), "[]")
		Equal(t, "E2B's after that", set(api.Network{E2B: &api.E2BLists{}}), "[]")
	})

	t.Run("a project's secrets are limited", func(t *testing.T) {
		full := tenantOf("full")
		Must(s.db.Exec(ctx, `INSERT INTO secrets (project_id, name, id, live) SELECT $1, 'n' || n, 'sec_' || n, true FROM generate_series(2, $2) n`, full.Project, maxSecretsInProject))(t)
		Check(t, create(full, "last", nil))
		Equal(t, "one more", api.CodeOf(create(full, "more", nil)), api.CodeQuotaExceeded)
	})
}
