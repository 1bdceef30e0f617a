package e2e_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/bench"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var benchRounds = flag.Int("rounds", 60, "how many creates to time; slower work does a quarter as many rounds")

// The baselines take their turns within each round, so that they meet the same machine.
const (
	runc         bench.Work = "runc run /bin/true"
	unpauseFloor bench.Work = "floor: unpause and command"
	commandFloor bench.Work = "floor: command"
	baseFloor    bench.Work = "floor: restore the base and command"
	suspendFloor bench.Work = "floor: capture and sync"
	restoreFloor bench.Work = "floor: restore a capture and command"

	networked    bench.Work = "warm create with a network"
	credentialed bench.Work = "warm create with a credential"
)

func openBench(b *testing.B, pool string) *bench.Bench {
	impatient := &api.Client{URL: access.URL, Key: access.APIKey, Patience: -1, HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}}
	run := Must(bench.Open(b.Context(), impatient, pool))(b)
	b.Cleanup(func() { Check(b, run.Close(context.Background())) })
	return run
}

// benchPool runs a pool until the benchmark ends.
func benchPool(b *testing.B, name string, variables ...string) *bench.Bench {
	runPool(b, poolJob(b), name, variables...)
	purgeLater(b, "yurt-pool-"+name)
	awaitPool(b, name, func(pool api.Pool) bool { return pool.Warm > 0 })
	return openBench(b, name)
}

func BenchmarkCreate(b *testing.B) {
	ctx, run, container := b.Context(), openBench(b, "base"), runcCommand(b)
	floor := floorOf(b, run)
	// The floor has a pool of its own, so that its VMs have lain as long as those that a create gets.
	pool := make(chan bareVM, baseWarm)
	for range baseWarm {
		pool <- floor.warm()
	}
	for round := range *benchRounds {
		Check(b, run.Time(ctx, runc, container(round).Run))
		Check(b, run.Create(ctx))
		vm := <-pool
		Check(b, run.Time(ctx, unpauseFloor, func() error { return cmp.Or(vm.Resume(ctx), vm.runTrue()) }))
		Check(b, run.Time(ctx, commandFloor, vm.runTrue))
		Check(b, vm.Destroy())
		pool <- floor.warm()
	}
	for range baseWarm {
		Check(b, (<-pool).Destroy())
	}
	printTimes(b, run.Times, runc, unpauseFloor, commandFloor, bench.WarmCreate, bench.FirstCommand, bench.Command)
	printRatios(
		atMost(0.5, "warm create against runc, p50", run.Times.Ratio(bench.WarmCreate, runc, 50)),
		atMost(0.8, "warm create against runc, p90", run.Times.Ratio(bench.WarmCreate, runc, 90)),
		atMost(1.5, "create and first command against the floor", run.Times.Ratio(bench.FirstCommand, unpauseFloor, 50)),
		atMost(1, "create and first command against runc", run.Times.Ratio(bench.FirstCommand, runc, 50)),
		atMost(1.25, "a command against the floor", run.Times.Ratio(bench.Command, commandFloor, 50)),
	)
}

func BenchmarkNetworkedCreate(b *testing.B) {
	ctx, run := b.Context(), openBench(b, "base")
	store(b, client, api.Owner{}, "bench", boundTo("bench.test"))
	for range *benchRounds / 4 {
		for work, network := range map[bench.Work]api.Network{networked: allowing("bench.test"), credentialed: using("bench", "bench.test")} {
			var sandbox api.Sandbox
			Check(b, run.Time(ctx, work, func() (err error) {
				sandbox, err = client.CreateSandbox(ctx, api.CreateSandbox{WaitSeconds: new(0.0), Network: &network})
				return err
			}))
			Check(b, client.DeleteSandbox(ctx, sandbox.ID))
		}
	}
	printTimes(b, run.Times, networked, credentialed)
}

func BenchmarkMiss(b *testing.B) {
	ctx, run := b.Context(), openBench(b, "base")
	floor := floorOf(b, run)
	for range *benchRounds / 4 {
		Check(b, run.Miss(ctx))
		var vm bareVM
		Check(b, run.Time(ctx, baseFloor, func() error { vm = floor.restore(floor.base); return vm.runTrue() }))
		Check(b, vm.Destroy())
	}
	printTimes(b, run.Times, baseFloor, bench.PoolMiss)
	printRatios(atMost(1.5, "a pool miss against the floor", run.Times.Ratio(bench.PoolMiss, baseFloor, 50)))
}

func BenchmarkLifecycle(b *testing.B) {
	ctx, sizes := b.Context(), []int{256, 2048}
	var runs []*bench.Bench
	var rounds []func()
	for _, memoryMB := range sizes {
		run := benchPool(b, fmt.Sprint("bench", memoryMB), "warm=2", fmt.Sprint("memory_mb=", memoryMB))
		floor, sandbox := floorOf(b, run), Must(run.Sandbox(ctx))(b)
		vm := floor.restore(floor.base)
		defer func() { Check(b, vm.Destroy()) }()
		runs, rounds = append(runs, run), append(rounds, func() {
			Check(b, run.Lifecycle(ctx, sandbox.ID))
			Check(b, vm.run(agent.Start{Shell: bench.ChangeTenMiB}, agent.Stream{}))
			var snapshot string
			Check(b, run.Time(ctx, suspendFloor, func() error { snapshot = vm.suspend(); return nil }))
			Check(b, run.Time(ctx, restoreFloor, func() error { vm = floor.restore(snapshot); return vm.runTrue() }))
		})
	}
	for n := range *benchRounds / 4 * len(rounds) {
		rounds[n%len(rounds)]()
	}
	var ratios []ratio
	for i, run := range runs {
		fmt.Printf("\nAt %d MiB:", sizes[i])
		printTimes(b, run.Times, suspendFloor, restoreFloor, bench.Suspend, bench.Wake, bench.Fork)
		ratios = append(ratios,
			atMost(1.5, fmt.Sprintf("a wake against the floor, %d MiB", sizes[i]), run.Times.Ratio(bench.Wake, restoreFloor, 50)),
			atMost(1.5, fmt.Sprintf("a fork against the floor, %d MiB", sizes[i]), run.Times.Ratio(bench.Fork, restoreFloor, 50)))
	}
	printRatios(append(ratios, atMost(1.5, "a suspend at 2 GiB against 256 MiB", runs[1].Times[bench.Suspend].Percentile(50)/runs[0].Times[bench.Suspend].Percentile(50)))...)
}

func BenchmarkTransfers(b *testing.B) {
	ctx, run := b.Context(), openBench(b, "base")
	floor, sandbox := floorOf(b, run), Must(run.Sandbox(ctx))(b)
	vm := floor.restore(floor.base)
	defer func() { Check(b, vm.Destroy()) }()
	for range *benchRounds / 4 {
		Check(b, run.Transfer(ctx, sandbox.ID))
		Check(b, run.Time(ctx, "floor: "+bench.Upload, vm.upload))
		Check(b, run.Time(ctx, "floor: "+bench.Download, vm.download))
		Check(b, run.Time(ctx, "floor: "+bench.Output, vm.output))
	}
	var works []bench.Work
	var ratios []ratio
	for _, work := range []bench.Work{bench.Upload, bench.Download, bench.Output} {
		works = append(works, "floor: "+work, work)
		ratios = append(ratios, atLeast(0.8, string(work)+" against the floor's throughput", run.Times.Ratio("floor: "+work, work, 50)))
	}
	printTimes(b, run.Times, works...)
	printRatios(ratios...)
}

// BenchmarkBurst takes its single creates from the same pool.
func BenchmarkBurst(b *testing.B) {
	const count = 50
	run := benchPool(b, "burst", fmt.Sprint("warm=", count), "memory_mb=256")
	for range max(1, *benchRounds/12) {
		Check(b, run.Burst(b.Context(), count))
		for range 6 {
			Check(b, run.Create(b.Context()))
		}
	}
	printTimes(b, run.Times, bench.WarmCreate, bench.Burst)
	printRatios(atMost(25, "50 creates at once against one", run.Times.Ratio(bench.Burst, bench.WarmCreate, 50)))
}

func BenchmarkSecondUp(b *testing.B) {
	outputOf(b, yurt("down"))
	began := time.Now()
	outputOf(b, yurt("up"))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "seconds")
}

// runcCommand runs runc's default container, whose root holds only /bin/true.
func runcCommand(b *testing.B) func(round int) *exec.Cmd {
	program, bundle := Must(setup.Find("runc"))(b), b.TempDir()
	Check(b, os.MkdirAll(filepath.Join(bundle, "rootfs", "bin"), 0o755))
	Check(b, os.WriteFile(filepath.Join(bundle, "rootfs", "bin", "true"), Must(os.ReadFile(Must(setup.Find("busybox"))(b)))(b), 0o755))
	outputOf(b, exec.Command(program, "spec", "--bundle", bundle))
	var config map[string]any
	path := filepath.Join(bundle, "config.json")
	Check(b, json.Unmarshal(Must(os.ReadFile(path))(b), &config))
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, []string{"/bin/true"}
	Check(b, os.WriteFile(path, Must(json.Marshal(config))(b), 0o600))
	return func(round int) *exec.Cmd {
		return exec.Command(program, "--root", filepath.Join(bundle, "state"), "run", "--bundle", bundle, fmt.Sprintf("yurt-bench-%d-%d", os.Getpid(), round))
	}
}
