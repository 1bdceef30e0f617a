package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

// history is the usage of a project or of an organisation, whose name is the key's unless given.
func (a *app) history(scope api.Scope, whose string) *cobra.Command {
	command := &cobra.Command{
		Use: "usage [NAME]", Short: "Show what " + whose + " has used over time, by default this month", Args: cobra.MaximumNArgs(1),
		Long: "Show what " + whose + " has used over time, by default the key's own in this month.\n\nPeriods, and times with no zone, are in UTC.",
	}
	query := api.UsageQuery{Scope: scope}
	command.Flags().Var(timeFlag{&query.Since, time.UTC}, "since", "from then"+timeForms)
	command.Flags().Var(timeFlag{&query.Until, time.UTC}, "until", "up to then (default now)")
	command.Flags().StringVar((*string)(&query.Step), "step", string(api.UsageByDay), "hour, day or month")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		if query.Organisation = optional(args); scope == api.ScopeProject {
			query.Organisation, query.Project = command.Flag("org").Value.String(), optional(args)
		}
		history, err := client.UsageHistory(ctx, query)
		if err != nil {
			return err
		}
		rows := [][]any{{"FROM (UTC)", "SANDBOX HOURS", "VCPU HOURS", "MEMORY GiB HOURS", "STORED GiB HOURS", "SENT", "RECEIVED"}}
		for _, period := range history.Items {
			rows = append(rows, periodRow(period.Start.UTC().Format("2006-01-02 15:04"), period))
		}
		return a.print(history, append(rows, periodRow("Total", history.Total))...)
	})
	return command
}

func periodRow(name string, p api.Period) []any {
	hours := func(seconds float64) string { return fmt.Sprintf("%.3f", seconds/time.Hour.Seconds()) }
	return []any{
		name, hours(p.SandboxSeconds), hours(p.VCPUSeconds), hours(p.MemoryMBSeconds / (1 << 10)), hours(p.StoredByteSeconds / (1 << 30)),
		byteSize(p.EgressSentBytes), byteSize(p.EgressReceivedBytes),
	}
}
