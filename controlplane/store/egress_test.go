package store

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestEgressRecords(t *testing.T) {
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	tenantOf := func(organisation string) Tenant {
		_, key, err := s.CreateKey(ctx, NewKey{Organisation: organisation, Project: "project", Name: "key"})
		Check(t, err)
		return Must(s.Authenticate(ctx, key))(t).Tenant
	}
	tenant, stranger := tenantOf("org"), tenantOf("stranger")
	id := Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: tenant.Project, Host: "host", UserID: "ann", Network: &api.Network{Credentials: []string{"listed@project"}}}, Attempt{}, nil))(t).ID
	set := func(owner Owner, name string, write error) error {
		_, err := s.SetCredential(ctx, CredentialKey{owner, name}, api.Terms{}, Change{Tenant: owner.Tenant}, func() error { return write })
		return err
	}

	t.Run("the revision rises with each change that concerns the sandbox", func(t *testing.T) {
		own := Owner{Tenant: tenant}
		for _, step := range []struct {
			name  string
			do    func() error
			rises bool
		}{
			{"a listed credential", func() error { return set(own, "listed", nil) }, true},
			{"its user's", func() error { return set(Owner{Tenant: tenant, UserID: "ann"}, "listed", nil) }, true},
			{"a deletion", func() error { return s.DeleteCredential(ctx, CredentialKey{own, "listed"}, Change{}) }, true},
			{"a ceiling", func() error { return s.SetCeiling(ctx, &api.Ceiling{}, Change{Tenant: Tenant{Org: tenant.Org}}) }, true},
			{"its removal", func() error { return s.SetCeiling(ctx, nil, Change{Tenant: Tenant{Org: tenant.Org}}) }, true},
			{"a repeated deletion", func() error { return s.DeleteCredential(ctx, CredentialKey{own, "listed"}, Change{}) }, false},
			{"a purge", func() error { return s.Purge(ctx, CredentialKey{own, "listed"}, func() error { return nil }) }, false},
			{"an unlisted credential", func() error { return set(own, "unlisted", nil) }, false},
			{"another user's", func() error { return set(Owner{Tenant: tenant, UserID: "bob"}, "listed", nil) }, false},
			{"another organisation's", func() error { return set(Owner{Tenant: Tenant{Org: stranger.Org}}, "listed", nil) }, false},
		} {
			before := Must(s.Egress(ctx, id))(t).Revision
			Check(t, step.do())
			after := Must(s.Egress(ctx, id))(t).Revision
			Equal(t, "whether it rose and whether it fell with "+step.name, [2]bool{before.Before(after), after.Before(before)}, [2]bool{step.rises, false})
		}
	})

	t.Run("a write that Vault may have half taken is purged, and a live one is not", func(t *testing.T) {
		refused, key := errors.New("refused"), CredentialKey{Owner{Tenant: tenant}, "stranded"}
		Equal(t, "the error", errors.Is(set(key.Owner, key.Name, refused), refused), true)
		Equal(t, "what is to be purged", fmt.Sprint(Must(s.Unpurged(ctx))(t)), fmt.Sprint([]CredentialKey{key}))
		Check(t, set(key.Owner, key.Name, nil))
		Check(t, s.Purge(ctx, key, func() error { return errors.New("a live value was removed") }))
	})

	t.Run("a create is within a change's reach, and its credentials go if it is forgotten", func(t *testing.T) {
		row := Must(s.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: stranger.Project, Host: "host", Network: &api.Network{}}, Attempt{}, nil))(t)
		Equal(t, "the sandboxes affected", fmt.Sprint(Must(s.Affected(ctx, Owner{Tenant: stranger}, ""))(t)), "map[host:["+row.ID+"]]")
		Check(t, set(Owner{Tenant: stranger, Sandbox: row.ID}, "own", nil))
		Equal(t, "the credentials retired", len(Must(s.RetireCredentials(ctx, ""))(t)), 0)
		Check(t, s.Forget(ctx, row.Ref()))
		Equal(t, "the credentials retired", len(Must(s.RetireCredentials(ctx, ""))(t)), 1)
	})

	t.Run("a gateway's events are stored once, for their sandbox's tenant, until they expire", func(t *testing.T) {
		now := time.Now()
		batch := []api.AuditEvent{
			{ID: "old", At: now.Add(-2 * time.Hour), Verdict: api.VerdictDenied, Sandbox: id},
			{ID: "new", At: now, Verdict: api.VerdictInjected, Sandbox: id, UserID: "forged", Actor: "forged"},
			{ID: "forged", At: now, Verdict: api.VerdictChanged, Sandbox: id},
			{ID: "orphan", At: now, Verdict: api.VerdictDenied, Sandbox: "unknown"},
		}
		foreign := []api.AuditEvent{{ID: "foreign", At: now, Verdict: api.VerdictDenied, Sandbox: id}}
		Check(t, errors.Join(s.AddAuditEvents(ctx, "host", batch), s.AddAuditEvents(ctx, "host", batch), s.AddAuditEvents(ctx, "other", foreign)))
		stored := func(tenant Tenant) (text string) {
			for _, event := range Must(s.AuditEvents(ctx, tenant, api.AuditFilter{Sandbox: id}, now.Add(time.Hour), "", 10))(t) {
				text += fmt.Sprintf("%s/%s/%s ", event.ID, event.UserID, event.Actor)
			}
			return text
		}
		Equal(t, "the events", stored(tenant), "new/ann/ old/ann/ ")
		Equal(t, "a stranger's", stored(stranger), "")
		Check(t, s.ExpireAuditEvents(ctx, time.Hour))
		Equal(t, "the events that are kept", stored(tenant), "new/ann/ ")
	})
}
