package e2e_test

import (
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// idleSpell takes in one of each periodic duty that looks at every sandbox.
const idleSpell = 30 * time.Second

var ownProcesses = []string{stack.Control, stack.Host, stack.Gateway, stack.Driver, stack.Supervisor}

type footprint struct{ residentMiB, corePercent float64 }

// BenchmarkDensity gives every sandbox a network and a command, so that each service holds all that it will for one.
func BenchmarkDensity(b *testing.B) {
	const count = 200
	benchPool(b, "dense", "warm=4", "memory_mb=512", "reserve_mb=64")
	use := func() (string, error) {
		sandbox, err := client.CreateSandbox(b.Context(), api.CreateSandbox{Pool: "dense", Network: new(allowing("bench.test")), Metadata: map[string]string{"bench": "dense"}})
		if err == nil {
			_, err = client.Run(b.Context(), sandbox.ID, api.RunCommand{Argv: []string{"/bin/true"}})
		}
		return sandbox.ID, err
	}
	Check(b, client.DeleteSandbox(b.Context(), Must(use())(b)))
	before := idleFootprints(b)
	var creates errgroup.Group
	creates.SetLimit(4)
	for range count {
		creates.Go(func() error { _, err := use(); return err })
	}
	Check(b, creates.Wait())
	awaitPool(b, "dense", func(pool api.Pool) bool { return pool.Warm >= pool.Target && pool.Starting == 0 })
	after := idleFootprints(b)
	mine := api.SandboxFilter{State: api.StateRunning, Metadata: map[string]string{"bench": "dense"}}
	Equal(b, "how many still ran", len(Must(client.DeleteSandboxes(b.Context(), mine))(b).IDs), count)

	printMachine(b)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\tMiB with none\twith %d\t%% of a core with none\twith %[1]d\n", count)
	var added, busy float64
	for i, name := range ownProcesses {
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.2f\t%.2f\n", name, before[i].residentMiB, after[i].residentMiB, before[i].corePercent, after[i].corePercent)
		added, busy = added+after[i].residentMiB-before[i].residentMiB, busy+after[i].corePercent
	}
	Check(b, table.Flush())
	printRatios(atMost(1, "MiB added for each idle sandbox", added/count), atMost(5, "percent of a core", busy))
}

func idleFootprints(b *testing.B) []footprint {
	pids, used := make([]int, len(ownProcesses)), make([]time.Duration, len(ownProcesses))
	for i, name := range ownProcesses {
		pids[i] = pidOf(b, name)
		used[i] = CPUOf(pids[i])
	}
	time.Sleep(idleSpell)
	footprints := make([]footprint, len(pids))
	for i, pid := range pids {
		var kib float64
		Must(fmt.Sscan(Status(fmt.Sprint("/proc/", pid), "VmRSS"), &kib))(b)
		footprints[i] = footprint{kib / 1024, 100 * float64(CPUOf(pid)-used[i]) / float64(idleSpell)}
	}
	return footprints
}
