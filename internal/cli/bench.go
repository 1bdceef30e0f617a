package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/bench"
)

const maxBenchRounds = 1000

func (a *app) bench() *cobra.Command {
	plan := bench.Plan{Progress: func(part string, round, rounds int) {
		if round == 1 || round%10 == 0 {
			fmt.Fprintf(os.Stderr, "%s: round %d of %d\n", part, round, rounds)
		}
	}}
	command := &cobra.Command{
		Use: "bench", Short: "Time creates, commands, wakes, forks and transfers on any deployment", Args: cobra.NoArgs,
		Long: "Time creates, commands, wakes, forks and transfers through the public API. Apart from a burst it has\n" +
			"two sandboxes at most, and it deletes all that it makes.",
		RunE: func(command *cobra.Command, _ []string) error {
			if plan.Rounds < 1 || plan.Rounds > maxBenchRounds || plan.Burst < 0 {
				return fmt.Errorf("--rounds must be from 1 to %d, and --burst cannot be negative", maxBenchRounds)
			}
			client, err := a.client(command)
			if err != nil {
				return err
			}
			// A retry would be timed as one slow call.
			client.Patience = -1
			transport := http.DefaultTransport.(*http.Transport).Clone()
			transport.MaxIdleConnsPerHost = max(2, plan.Burst)
			client.HTTP = &http.Client{Transport: transport}
			ctx, stop := untilInterrupted(command)
			defer stop()
			report, err := bench.Run(ctx, client, plan)
			if len(report.Rows) == 0 {
				return err
			}
			if !a.json {
				_ = a.print(nil, benchHeading(report)...)
			}
			return errors.Join(err, a.print(report, benchRows(report)...))
		},
	}
	command.Flags().StringVar(&plan.Pool, "pool", api.DefaultTemplate, "the warm pool to use")
	command.Flags().StringSliceVar(&plan.Parts, "parts", bench.Parts, "which of "+strings.Join(bench.Parts, ", ")+" to time")
	command.Flags().IntVar(&plan.Rounds, "rounds", 20, "how many creates to time; the other parts do a quarter as many rounds")
	command.Flags().IntVar(&plan.Burst, "burst", 0, "also time so many creates at once, which the pool must keep warm")
	return command
}

func benchHeading(report bench.Report) [][]any {
	hypervisor := report.Hypervisor
	if hypervisor == task.QEMU {
		hypervisor += ", EMULATED: do not set these times beside those of KVM hardware"
	}
	return [][]any{
		{"Hypervisor", hypervisor},
		{"Host", fmt.Sprintf("%s, with %d CPUs of %s", report.Host, report.Hardware.CPUs, report.Hardware.Processor)},
		{"Pool", fmt.Sprintf("%s, with %d vCPU and %d MiB each", report.Pool, report.Resources.VCPUs, report.Resources.MemoryMB)},
		{},
	}
}

func benchRows(report bench.Report) [][]any {
	rows := [][]any{{"WORK", "SAMPLES", "P50 MS", "P90 MS", "P99 MS", "MIB/S"}}
	for _, row := range report.Rows {
		work, rate := string(row.Work), "-"
		if row.Work == bench.Burst {
			work = fmt.Sprint(report.Burst, " creates at once")
		} else if row.MiBPerSecond > 0 {
			work, rate = fmt.Sprintf("%s, %d MiB", work, bench.TransferMiB), fmt.Sprint(row.MiBPerSecond)
		}
		rows = append(rows, []any{work, row.Samples, fmt.Sprintf("%.1f", row.P50MS), fmt.Sprintf("%.1f", row.P90MS), fmt.Sprintf("%.1f", row.P99MS), rate})
	}
	return rows
}
