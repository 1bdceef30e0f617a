package pool

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api/task"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

func TestTheCatalogFollowsNomad(t *testing.T) {
	for name, streams := range map[string]bool{"by events": true, "by listings": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := testserver.Nomad(t, streams)
			register := func(warm string) {
				job := oneOff(Pool{Name: "p", Shape: task.Shape{Template: "base", Resources: task.DefaultResources}})
				job.ID, job.Meta, job.ParameterizedJob = new("job"), map[string]string{warmKey: warm}, &nomad.ParameterizedJobConfig{}
				_, _, err := client.Jobs().Register(job, nil)
				Check(t, err)
			}
			deregister := func(id string, purge bool) {
				_, _, err := client.Jobs().Deregister(id, purge, nil)
				Check(t, err)
			}
			catalog, slot := InNomad(client, "", slog.New(slog.DiscardHandler)), ""
			scheduler := catalog.scheduler.(*nomadScheduler)
			scheduler.listEvery = map[bool]time.Duration{true: time.Hour}[streams]
			go catalog.Watch(t.Context())
			await := func(want string) {
				t.Helper()
				Eventually(t, func() error {
					pool, known := catalog.Get("p")
					if got := fmt.Sprintf("%v %v %d %q", catalog.Loaded(), known, pool.Warm, scheduler.status(slot)); got != want {
						return fmt.Errorf("the catalog has %s, want %s", got, want)
					}
					return nil
				})
			}

			await(`true false 0 ""`)
			register("1")
			await(`true true 1 ""`)
			slot = Must(scheduler.submit(t.Context(), catalog.Pools()[0], false))(t)
			await(`true true 1 "pending"`)
			Equal(t, "the jobs to check", fmt.Sprint(scheduler.takeUnchecked()), "["+slot+"]")
			register("2")
			await(`true true 2 "pending"`)
			deregister(slot, false)
			await(`true true 2 "dead"`)
			deregister(slot, true)
			await(`true true 2 ""`)
			deregister("job", true)
			await(`true false 0 ""`)
		})
	}
}
