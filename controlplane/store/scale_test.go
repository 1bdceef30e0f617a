package store

import (
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTalliesBeginWithWhatIsThereAndSurviveFolding(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	ctx := t.Context()
	y := newTenancy(t, migratedTo(t, url, 11))
	doomed, asleep := y.running(128), y.suspend(y.running(256), Plan{}, 0)
	Must(y.MarkDeleting(ctx, y.running(512).ID, ""))(t)
	want := y.usage()
	Equal(t, "the usage as it was counted", want, api.Usage{Sandboxes: 2, RunningSandboxes: 1, MemoryMB: 128, StoredBytes: 1})

	y.Store = openStore(t, url)
	Equal(t, "the usage after the migration", y.usage(), want)
	race(t, 24, "", func(i int) error {
		if i%2 == 0 {
			return y.FoldTallies(ctx)
		}
		row, err := y.insert(1024)
		if i%4 == 1 && err == nil {
			err = y.Forget(ctx, row.Ref())
		}
		return err
	})
	Must(y.MarkDeleting(ctx, doomed.ID, ""))(t)
	Check(t, y.MarkDeleted(ctx, doomed.ID))
	Must(y.restore(asleep))(t)
	want = api.Usage{Sandboxes: 7, RunningSandboxes: 7, MemoryMB: 256 + 6*1024, StoredBytes: 1}
	Equal(t, "the usage after changes", y.usage(), want)
	Check(t, y.FoldTallies(ctx))
	Equal(t, "the usage after a fold", y.usage(), want)
	Equal(t, "the rows that it is in", len(Must(all[struct{}](ctx, y.db, `SELECT FROM tallies`))(t)), 1)
}

func TestATemplatesSummaryCountsItsOwnSandboxes(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	y, ctx := newTenancy(t, openStore(t, url)), t.Context()
	for uses, name := range []string{"a", "b", "b", "c"} {
		build := Must(y.InsertBuild(ctx, Build{ID: NewID("b"), Tenant: y.Identity.Tenant, Template: name}, 9, Attempt{}))(t)
		for range uses {
			Must(y.InsertSandbox(ctx, Sandbox{ID: NewID("s"), Project: y.Identity.Project, TemplateVersion: build.ID}, Attempt{}, nil))(t)
		}
	}
	var got []string
	for _, summary := range Must(y.TemplateSummaries(ctx, y.Identity.Project, "", "", 2))(t) {
		got = append(got, fmt.Sprint(summary.Name, summary.Builds, summary.Sandboxes, summary.LastUsedAt != nil))
	}
	Equal(t, "the first page", fmt.Sprint(got), "[a1 0 false b2 3 true]")
}
