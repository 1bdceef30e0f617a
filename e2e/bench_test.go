package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const rounds = 60

type samples []time.Duration

func (s samples) percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1].Seconds() * 1000
}

// BenchmarkCreate times each round's create and container back to back, so that
// both meet the same machine.
func BenchmarkCreate(b *testing.B) {
	container := runcCommand(b)
	var runc, warm, first, later, networked, credentialed samples
	store(b, client, api.Owner{}, "bench", boundTo("bench.test"))
	fill := func() {
		awaitPool(b, "base", func(pool api.Pool) bool { return pool.Warm == baseWarm && pool.Starting == 0 })
		time.Sleep(time.Second)
	}
	for round := range rounds {
		// A round starts from a full pool. The refill that it causes is left running.
		fill()
		began := time.Now()
		outputOf(b, container(round))
		runc = append(runc, time.Since(began))
		time.Sleep(100 * time.Millisecond)

		began = time.Now()
		sandbox := Must(client.CreateSandbox(b.Context(), api.CreateSandbox{WaitSeconds: new(0.0)}))(b)
		warm = append(warm, time.Since(began))
		runTrue := func() {
			Equal(b, "the exit code", *Must(client.Run(b.Context(), sandbox.ID, api.RunCommand{Argv: []string{"/bin/true"}}))(b).ExitCode, 0)
		}
		runTrue()
		first = append(first, time.Since(began))
		began = time.Now()
		runTrue()
		later = append(later, time.Since(began))
		Check(b, client.DeleteSandbox(b.Context(), sandbox.ID))
		time.Sleep(200 * time.Millisecond)

		times, network := &networked, allowing("bench.test")
		if round%2 == 1 {
			times, network = &credentialed, using("bench", "bench.test")
		}
		fill()
		began = time.Now()
		sandbox = Must(client.CreateSandbox(b.Context(), api.CreateSandbox{WaitSeconds: new(0.0), Network: &network}))(b)
		*times = append(*times, time.Since(began))
		Check(b, client.DeleteSandbox(b.Context(), sandbox.ID))
		time.Sleep(200 * time.Millisecond)
	}

	fmt.Printf("\n%d rounds on %s, %d cores of %s\n\n", rounds, Hypervisor(), runtime.NumCPU(), vmm.CPUInfo("model name"))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tp50 ms\tp90 ms\tp50 / runc\tp90 / runc")
	for _, row := range []struct {
		name string
		samples
	}{
		{"runc run /bin/true", runc}, {"warm create", warm}, {"warm create and first command", first}, {"second command", later},
		{"warm create with a network", networked}, {"warm create with a credential", credentialed},
	} {
		p50, p90 := row.percentile(50), row.percentile(90)
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%.2f\t%.2f\n", row.name, p50, p90, p50/runc.percentile(50), p90/runc.percentile(90))
	}
	Check(b, table.Flush())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(warm.percentile(50)/runc.percentile(50), "create/runc")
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
	runc, bundle := Must(setup.Find("runc"))(b), b.TempDir()
	Check(b, os.MkdirAll(filepath.Join(bundle, "rootfs", "bin"), 0o755))
	Check(b, os.WriteFile(filepath.Join(bundle, "rootfs", "bin", "true"), Must(os.ReadFile(Must(setup.Find("busybox"))(b)))(b), 0o755))
	outputOf(b, exec.Command(runc, "spec", "--bundle", bundle))
	var config map[string]any
	path := filepath.Join(bundle, "config.json")
	Check(b, json.Unmarshal(Must(os.ReadFile(path))(b), &config))
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, []string{"/bin/true"}
	Check(b, os.WriteFile(path, Must(json.Marshal(config))(b), 0o600))
	return func(round int) *exec.Cmd {
		return exec.Command(runc, "--root", filepath.Join(bundle, "state"), "run", "--bundle", bundle, fmt.Sprintf("yurt-bench-%d-%d", os.Getpid(), round))
	}
}
