package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) pool() *cobra.Command {
	command := &cobra.Command{
		Use: "pool", Short: "Inspect the pools of warm sandboxes",
		Long: "Inspect the pools of warm sandboxes.\n\n`nomad job run jobs/pool.nomad.hcl` defines one, or in direct mode `yurt up --pool`.",
	}
	command.AddCommand(&cobra.Command{
		Use:   "ls",
		Short: "List the pools, and why any cannot fill",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			pools, err := client.Pools(ctx)
			if err != nil {
				return err
			}
			return a.print(pools, poolRows(pools)...)
		}),
	}, a.poolStats())
	return command
}

func poolRows(pools []api.Pool) [][]any {
	rows := [][]any{{"POOL", "TEMPLATE", "SIZE", "WARM", "STARTING", "PROBLEM"}}
	for _, p := range pools {
		warm := fmt.Sprintf("%d/%d", p.Warm, p.Target)
		if p.Max > p.Target {
			warm += fmt.Sprint("-", p.Max)
		}
		rows = append(rows, []any{p.Name, p.Template, size(p.Resources), warm, p.Starting, orDash(p.Problem)})
	}
	return rows
}

func (a *app) poolStats() *cobra.Command {
	command := &cobra.Command{Use: "stats NAME", Short: "Show how many creates found a warm sandbox, and how long they took", Args: cobra.ExactArgs(1)}
	window := command.Flags().Duration("window", time.Hour, "how far back to look")
	host := command.Flags().String("host", "", "only this host's creates")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		if *window < time.Minute || *window > 7*day {
			return errors.New("--window must be from 1m to 168h")
		}
		stats, err := client.PoolStats(ctx, args[0], *window, *host)
		if err != nil {
			return err
		}
		rows := [][]any{{"HOST", "CREATES", "WARM", "FAILURES", "P50 MS", "P99 MS"}}
		for _, host := range stats.Hosts {
			rows = append(rows, poolPointRow(host.Name, host.PoolPoint))
		}
		return a.print(stats, append(rows, poolPointRow("Total", stats.Total))...)
	})
	return command
}

func poolPointRow(name string, p api.PoolPoint) []any {
	if p.Creates == 0 {
		return []any{name, 0, "-", p.Failures, "-", "-"}
	}
	return []any{name, p.Creates, fmt.Sprint(100*p.Hits/p.Creates, "%"), p.Failures, fmt.Sprintf("%.1f", p.P50MS), fmt.Sprintf("%.1f", p.P99MS)}
}
