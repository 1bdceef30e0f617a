package store

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAHostIsLostAndFound(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	_, key, err := s.CreateKey(ctx, NewKey{Organisation: "org", Project: "project", Name: "key"})
	Check(t, err)
	owner := Owner{Tenant: Must(s.Authenticate(ctx, key))(t).Tenant}
	listing := []hostapi.Listing{{Address: "10.0.0.1:1", Meta: map[string]string{hostapi.MetaHost: "h"}}}
	row := Must(s.InsertSandbox(ctx, Sandbox{ID: "s", Project: owner.Project, Host: "h", Network: &api.Network{Allow: api.Hosts("a.test")}}, Attempt{}, nil))(t)
	Check(t, errors.Join(s.RecordHosts(ctx, listing), s.AddSlot(ctx, Slot{Job: "claimed"}), s.AddSlot(ctx, Slot{Job: "spare"})))
	Must(s.MarkPlaced(ctx, row.Ref(), hostapi.Slot{Job: "claimed"}, ""))(t)
	Must(s.db.Exec(ctx, insertSnapshot+`SELECT 'unstored', 'fork', false, '', '', -1, '',`+ofSandbox+`FROM sandboxes s`))(t)
	Check(t, s.MarkCaptured(ctx, []string{"unstored"}, hostapi.Snapshot{}))

	// These are whether it is lost and leased, its sandbox's state and allowed hosts, and the spare slots that count.
	want := func(what, want string) {
		t.Helper()
		lost, left, err := s.LeaseLeft(ctx, "h")
		spare, _, ledgerErr := s.Ledger(ctx)
		Check(t, errors.Join(err, ledgerErr))
		allowed := "nothing to enforce"
		for range Must(s.Affected(ctx, owner, ""))(t) {
			allowed = fmt.Sprint(len(Must(s.Egress(ctx, "s"))(t).Network.Allow), " allowed")
		}
		Equal(t, "the record "+what, fmt.Sprint(lost, left > 0, " ", Must(s.Sandbox(ctx, "s"))(t).State, ", ", allowed, ", ", len(spare), " spare"), want)
		Equal(t, "whether a fork's snapshot is asked for "+what, len(Must(s.AdoptSnapshots(ctx, 0))(t)) == 1, !lost)
	}
	asked := Tenancy{Host: "h", Instant: hostapi.Instant{Process: "p", Elapsed: 7}}
	Equal(t, "the lease to send", fmt.Sprint(Must(s.NoteAnswers(ctx, []Tenancy{asked}, time.Hour))(t)), fmt.Sprint([]Tenancy{asked}))
	revision := Must(s.HostsRevision(ctx))(t)
	Check(t, s.RecordHosts(ctx, listing))
	Equal(t, "the revision after no news", Must(s.HostsRevision(ctx))(t), revision)
	_, err = s.LoseHost(ctx, "h", time.Hour, "why")
	Equal(t, "the error of losing one that another replica has heard", err, ErrConflict)
	want("at first", "false false running, 1 allowed, 1 spare")

	Equal(t, "the sandboxes that fail", Must(s.LoseHost(ctx, "h", 0, "why"))(t), 1)
	Check(t, s.StrandSpares(ctx, "h", []string{"claimed", "spare"}))
	Equal(t, "whether the revision has changed", Must(s.HostsRevision(ctx))(t) != revision, true)
	Must(s.NoteAnswers(ctx, []Tenancy{asked}, time.Hour))(t)
	want("after an answer from before the loss", "true true failed, 0 allowed, 0 spare")

	Must(s.db.Exec(ctx, `UPDATE hosts SET lease_until = now()`))(t)
	Check(t, s.ForgetHosts(ctx, []string{"h"}))
	want("once the lease is over", "true false failed, nothing to enforce, 0 spare")

	asked.Lost = true
	Must(s.NoteAnswers(ctx, []Tenancy{asked}, 0))(t)
	want("once it has returned", "false false failed, nothing to enforce, 1 spare")

	Must(s.MarkDeleting(ctx, "s", "why"))(t)
	Must(s.LoseHost(ctx, "h", 0, "why"))(t)
	Check(t, errors.Join(s.MarkDeleted(ctx, "s"), s.ForgetHosts(ctx, []string{"h"})))
	Equal(t, "the hosts once nothing names it", len(Must(s.HostUses(ctx))(t)), 0)
}
