package cli

import (
	"context"
	"fmt"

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
	})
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
