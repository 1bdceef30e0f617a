package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// tenancy is a project in an organisation of the test's own.
type tenancy struct {
	*testing.T
	*Store
	Identity
	organisation, secret string
}

func newTenancy(t *testing.T, s *Store) tenancy {
	return tenancy{T: t, Store: s, organisation: NewID("o")}.project("one")
}

func (y tenancy) project(name string) tenancy {
	var err error
	_, y.secret, err = y.CreateKey(y.Context(), NewKey{Organisation: y.organisation, Project: name, Name: "key", Role: api.RoleAdmin})
	Check(y, err)
	y.Identity = Must(y.Authenticate(y.Context(), y.secret))(y)
	return y
}

func (y tenancy) limit(scope api.Scope, quota api.Quota) {
	tenant := y.Identity.Tenant
	if scope == api.ScopeOrg {
		tenant.Project = 0
	}
	Check(y, y.SetQuota(y.Context(), tenant, quota, "test"))
}

func (y tenancy) usage() api.Usage {
	return Must(y.Store.Project(y.Context(), y.Identity.Tenant))(y).Usage
}

func (y tenancy) insert(memoryMB int) (Sandbox, error) {
	shape := task.Shape{Resources: api.Resources{MemoryMB: memoryMB, DiskMB: 1024}}
	return y.InsertSandbox(y.Context(), Sandbox{ID: NewID("s"), Project: y.Identity.Project, Shape: shape}, Attempt{}, nil)
}

func (y tenancy) place(row Sandbox) Sandbox {
	job := NewID("j")
	Check(y, y.AddSlot(y.Context(), Slot{Job: job}))
	return Must(y.MarkPlaced(y.Context(), row.Ref(), hostapi.Slot{Job: job}, ""))(y)
}

func (y tenancy) running(memoryMB int) Sandbox { return y.place(Must(y.insert(memoryMB))(y)) }

func (y tenancy) stored(snapshot string, bytes int64) {
	Check(y, y.SetOwnBytes(y.Context(), snapshot, bytes))
	Must(y.MarkStored(y.Context(), snapshot, 1, 5))(y)
}

func (y tenancy) suspend(row Sandbox, plan Plan, bytes int64) Sandbox {
	row = Must(y.BeginStep(y.Context(), row, api.StateSuspending, "", plan, ""))(y)
	snapshot := Must(y.PlanSnapshots(y.Context(), row, true))(y)[0].ID
	y.stored(snapshot, bytes)
	return Must(y.MarkSuspended(y.Context(), row, snapshot, ""))(y)
}

func (y tenancy) restore(row Sandbox) (Sandbox, error) {
	next := row
	next.Source, next.Step, next.Plan = row.Snapshot, row.Step+1, Plan{Wake: &Wake{}}
	return y.BeginRestore(y.Context(), row, next)
}

func wantRefusal(t testing.TB, err error, code api.Code, cause string) {
	t.Helper()
	Equal(t, fmt.Sprintf("the code of %q", err), api.CodeOf(err), code)
	Contains(t, "the error", fmt.Sprint(err), cause)
}

// race returns how many of the attempts passed. The others must be refused with code.
func race(t *testing.T, attempts int, code api.Code, attempt func(i int) error) int {
	var passed atomic.Int64
	var racers sync.WaitGroup
	for i := range attempts {
		racers.Go(func() {
			if err := attempt(i); err == nil {
				passed.Add(1)
			} else {
				wantRefusal(t, err, code, "")
			}
		})
	}
	racers.Wait()
	return int(passed.Load())
}

func TestQuotas(t *testing.T) {
	t.Parallel()
	url, _ := startPostgres(t)
	s, replica, ctx := openStore(t, url), openStore(t, url), t.Context()

	t.Run("hold when two projects race through two replicas", func(t *testing.T) {
		create := func(y tenancy) error { _, err := y.insert(256); return err }
		volume := func(y tenancy) error {
			_, err := y.CreateVolume(ctx, y.Identity.Project, NewID("v"), 16, Attempt{})
			return err
		}
		for _, c := range []struct {
			quota api.Quota
			call  func(tenancy) error
		}{
			{api.Quota{Sandboxes: new(int64(5))}, create}, {api.Quota{RunningSandboxes: new(int64(5))}, create},
			{api.Quota{MemoryMB: new(int64(6*256 - 1))}, create}, {api.Quota{StoredBytes: new(int64(5 * 16 << 20))}, volume},
		} {
			for scope, want := range map[api.Scope]int{api.ScopeOrg: 5, api.ScopeProject: 5 + 15} {
				one := newTenancy(t, s)
				two := one.project("two")
				one.limit(scope, c.quota)
				Equal(t, fmt.Sprint("the calls that pass ", scope, asJSON(c.quota)), race(t, 30, api.CodeQuotaExceeded, func(i int) error {
					y := []tenancy{one, two}[i%2]
					y.Store = []*Store{s, replica}[i/2%2]
					return c.call(y)
				}), want)
			}
		}
	})

	t.Run("a project's cannot lift its organisation's", func(t *testing.T) {
		y := newTenancy(t, s)
		y.limit(api.ScopeOrg, api.Quota{Sandboxes: new(int64(0))})
		y.limit(api.ScopeProject, api.Quota{Sandboxes: new(int64(9))})
		_, err := y.insert(256)
		wantRefusal(t, err, api.CodeQuotaExceeded, "the organisation's quota of sandboxes is 0")
	})

	t.Run("a fork is all or none", func(t *testing.T) {
		y := newTenancy(t, s)
		y.limit(api.ScopeProject, api.Quota{MemoryMB: new(int64(4 * 256))})
		parent := y.running(256)
		model, attempt := parent, Attempt{Project: parent.Project, Key: "k", RequestHash: []byte{1}}
		model.Brood = NewID("f")
		wantRefusal(t, s.InsertBrood(ctx, parent, model, 4, attempt, nil), api.CodeQuotaExceeded, "memory_mb is 1024")
		Equal(t, "the usage", y.usage(), api.Usage{Sandboxes: 1, RunningSandboxes: 1, MemoryMB: 256})
		Check(t, s.InsertBrood(ctx, parent, model, 3, attempt, nil))
		Equal(t, "the usage", y.usage(), api.Usage{Sandboxes: 4, RunningSandboxes: 4, MemoryMB: 1024})
	})

	t.Run("wakes race for what suspends have freed", func(t *testing.T) {
		y := newTenancy(t, s)
		y.limit(api.ScopeProject, api.Quota{RunningSandboxes: new(int64(2))})
		var asleep []Sandbox
		for range 8 {
			asleep = append(asleep, y.suspend(y.running(256), Plan{}, 10))
		}
		Equal(t, "the usage", y.usage(), api.Usage{Sandboxes: 8, StoredBytes: 80})
		Equal(t, "the wakes", race(t, 8, api.CodeQuotaExceeded, func(i int) error { _, err := y.restore(asleep[i]); return err }), 2)
	})

	t.Run("growth is refused before the VM is stopped, and is then held", func(t *testing.T) {
		y := newTenancy(t, s)
		large := y.running(2048)
		snapshot := Must(s.BeginSnapshot(ctx, large, "", Attempt{}))(t)
		y.suspend(large, Plan{}, 0)
		y.limit(api.ScopeProject, api.Quota{MemoryMB: new(int64(1024))})
		row := y.running(256)
		into := func(memoryMB int) Plan { return Plan{Wake: &Wake{Resources: api.Resources{MemoryMB: memoryMB}}} }
		_, err := s.BeginStep(ctx, row, api.StateSuspending, "", into(1025), "")
		wantRefusal(t, err, api.CodeQuotaExceeded, "needs at least 1025")
		_, err = s.BeginStep(ctx, row, api.StateSuspending, "", into(0), snapshot.ID)
		wantRefusal(t, err, api.CodeQuotaExceeded, "needs at least 2048")
		Equal(t, "the state", Must(s.Sandbox(ctx, row.ID))(t).State, api.StateRunning)
		y.suspend(row, into(1024), 0)
		_, err = y.insert(128)
		wantRefusal(t, err, api.CodeQuotaExceeded, "needs at least 1152")
	})

	t.Run("a tenant that is over every one can reboot, suspend and delete", func(t *testing.T) {
		y := newTenancy(t, s)
		Must(s.CreateVolume(ctx, y.Identity.Project, "data", 16, Attempt{}))(t)
		row := y.running(256)
		Check(t, s.exec(ctx, `UPDATE volumes SET sandbox_id = $1 WHERE project_id = $2`, row.ID, row.Project))
		Check(t, s.exec(ctx, `UPDATE sandboxes SET snapshot_at = '2000-01-01' WHERE id = $1`, row.ID))
		y.limit(api.ScopeOrg, api.Quota{Sandboxes: new(int64(0)), RunningSandboxes: new(int64(0)), MemoryMB: new(int64(0)), StoredBytes: new(int64(0))})
		Equal(t, "the periodic snapshots", len(Must(s.BeginPeriodicSnapshots(ctx))(t)), 1)
		row = y.place(Must(y.restore(y.suspend(row, Plan{Wake: &Wake{}}, 100)))(t))
		row = y.suspend(Must(s.FinishStep(ctx, row, api.StateRunning))(t), Plan{}, 300)
		Equal(t, "the usage, with only its last snapshot", y.usage(), api.Usage{Sandboxes: 1, StoredBytes: 16<<20 + 300})
		Must(s.PlanSnapshots(ctx, Must(s.MarkDeleting(ctx, row.ID, ""))(t), false))(t)
		Check(t, errors.Join(s.MarkDeleted(ctx, row.ID), s.DeleteVolume(ctx, row.Project, "data", "")))
		Equal(t, "the usage", y.usage(), api.Usage{})
	})

	t.Run("a deleted snapshot counts for as long as it is a template", func(t *testing.T) {
		y := newTenancy(t, s)
		row := y.running(256)
		snapshot := Must(s.BeginSnapshot(ctx, row, "", Attempt{}))(t).ID
		y.stored(snapshot, 900)
		version := Must(s.InsertBuild(ctx, Build{ID: NewID("b"), Tenant: y.Identity.Tenant, Template: "t"}, 1, Attempt{}))(t)
		version.Disk = snapshot
		Must(s.MarkDeleting(ctx, row.ID, ""))(t)
		Check(t, errors.Join(s.FinishBuild(ctx, version, version.ID, snapshot), s.Unlist(ctx, snapshot, false), s.MarkDeleted(ctx, row.ID)))
		Equal(t, "the usage", y.usage(), api.Usage{StoredBytes: 900})
		wantRefusal(t, s.DeleteTenant(ctx, y.Identity.Tenant, ""), api.CodeNotEmpty, "templates")
		y.limit(api.ScopeProject, api.Quota{StoredBytes: new(int64(900))})
		_, err := s.InsertBuild(ctx, Build{ID: NewID("b"), Tenant: y.Identity.Tenant, Template: "t"}, 1, Attempt{})
		wantRefusal(t, err, api.CodeQuotaExceeded, "stored_bytes")
	})

	t.Run("a full store refuses snapshots and sandboxes, and not a wake", func(t *testing.T) {
		y := newTenancy(t, s)
		y.limit(api.ScopeProject, api.Quota{StoredBytes: new(int64(1000))})
		row, asleep := y.running(256), y.suspend(y.running(256), Plan{}, 400)
		var taken Snapshot
		Equal(t, "the snapshots that may each fill it", race(t, 8, api.CodeQuotaExceeded, func(int) error {
			snapshot, err := s.BeginSnapshot(ctx, row, "", Attempt{})
			if err == nil {
				taken = snapshot
			}
			return err
		}), 1)
		y.stored(taken.ID, 600)
		_, createErr := y.insert(256)
		_, runningErr := s.BeginSnapshot(ctx, row, "", Attempt{})
		_, asleepErr := s.BeginSnapshot(ctx, asleep, "", Attempt{})
		for _, err := range []error{createErr, runningErr, asleepErr} {
			wantRefusal(t, err, api.CodeQuotaExceeded, "stored_bytes is 1000")
		}
		Must(y.restore(asleep))(t)
		Must(s.MarkDeleting(ctx, row.ID, ""))(t)
		Check(t, errors.Join(s.MarkDeleted(ctx, row.ID), s.Unlist(ctx, taken.ID, false)))
		Must(y.insert(256))(t)
	})

	t.Run("a kind of snapshot that is added later counts", func(t *testing.T) {
		y := newTenancy(t, s)
		y.limit(api.ScopeProject, api.Quota{StoredBytes: new(int64(1000))})
		row := y.running(256)
		Check(t, s.exec(ctx, `ALTER TABLE snapshots DROP CONSTRAINT snapshots_kind_check`))
		add := func(id string) error {
			return s.exec(ctx, insertSnapshot+`SELECT $2, 'later', false, '', '', -1, '',`+ofSandbox+`FROM sandboxes s WHERE id = $1`, row.ID, id)
		}
		Check(t, add("first"))
		y.stored("first", 1000)
		Equal(t, "the stored bytes", y.usage().StoredBytes, 1000)
		wantRefusal(t, add("second"), api.CodeQuotaExceeded, "stored_bytes")
	})

	t.Run("a create reads no other sandbox, and with none takes no lock", func(t *testing.T) {
		y := newTenancy(t, s)
		for _, quota := range []api.Quota{{RequestsPerMinute: new(int64(9))}, {Sandboxes: new(int64(9))}} {
			y.limit(api.ScopeOrg, quota)
			tx := Must(s.db.Begin(ctx))(t)
			counts := func() (read, locks int) {
				Check(t, tx.QueryRow(ctx, `SELECT seq_tup_read + idx_tup_fetch, (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')
					FROM pg_stat_xact_user_tables WHERE relname = 'sandboxes'`).Scan(&read, &locks))
				return read, locks
			}
			for range 3 {
				y.running(256)
			}
			Must(tx.Exec(ctx, `SET LOCAL enable_seqscan = off; DISCARD PLANS`))(t)
			before, _ := counts()
			Must(insertSandbox(ctx, tx, Sandbox{ID: NewID("s"), Project: y.Identity.Project}, Attempt{}))(t)
			after, locks := counts()
			Check(t, tx.Rollback(ctx))
			// Its event's foreign key reads the new row itself.
			Equal(t, "whether it read others under "+asJSON(quota), after-before > 1, false)
			Equal(t, "whether it took a lock", locks > 0, quota.Sandboxes != nil)
		}
	})
}
