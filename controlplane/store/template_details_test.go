package store

import (
	"fmt"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestARunningBuildsLogAndFiles(t *testing.T) {
	url, _ := startPostgres(t)
	s, ctx := openStore(t, url), t.Context()
	tenant := Must(s.ensureTenant(ctx, "org", "project"))(t)
	upload := func(hash string) string {
		id := Must(s.BeginBuildContext(ctx, tenant.Project))(t)
		Check(t, s.AppendBuildContext(ctx, id, []byte("1234"), true, 100))
		Check(t, s.NameBuildFiles(ctx, tenant.Project, hash, id))
		return id
	}
	row := Build{ID: NewID("b"), Tenant: tenant, Template: "t", Spec: BuildSpec{Files: map[string]string{"used": upload("used")}}}
	row = Must(s.InsertBuild(ctx, row, 1, Attempt{}))(t)

	for _, part := range []string{"0\n1\xff\\n", "1\x00", "1\n2\n", "3\n", "unfinished"} {
		Check(t, s.AppendBuildLog(ctx, row, []byte(part)))
	}
	for line, want := range []string{"[0 1 1 3]", "[0 1 1 3]", "[1 3]", "[1 3]", "[]"} {
		var starts []int64
		for _, part := range Must(s.BuildLogFromLine(ctx, row.ID, int64(line), 0))(t) {
			starts = append(starts, part.Line)
		}
		Equal(t, fmt.Sprint("the first lines of the parts from line ", line), fmt.Sprint(starts), want)
	}

	upload("old")
	upload("new")
	left := func() string {
		return fmt.Sprint(Must(all[struct{ Hash string }](ctx, s.db, `SELECT hash FROM build_files ORDER BY hash`))(t))
	}
	Check(t, s.EvictBuildFiles(ctx, tenant.Org, 4, time.Hour))
	Equal(t, "the files, within their grace", left(), "[{new} {old} {used}]")
	Check(t, s.EvictBuildFiles(ctx, tenant.Org, 4, 0))
	Equal(t, "the files, after it", left(), "[{new} {used}]")
	Check(t, s.ExpireBuilds(ctx, BuildRetention{}))
	Equal(t, "the files, once they have expired", left(), "[{used}]")
}
