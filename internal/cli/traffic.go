package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) traffic() *cobra.Command {
	return &cobra.Command{
		Use: "traffic ID", Short: "Show what a sandbox has sent to each host, and received", Args: cobra.ExactArgs(1),
		Long: "Show what a sandbox has sent to each host, and received. What it was refused is in `yurt audit`.",
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			traffic, err := client.Traffic(ctx, args[0])
			if err != nil {
				return err
			}
			rows, connections := [][]any{{"HOST", "PORT", "PROTOCOL", "CONNECTIONS", "SENT", "RECEIVED", "LAST"}}, int64(0)
			for _, d := range traffic.Items {
				connections += d.Connections
				rows = append(rows, []any{
					cmp.Or(d.Host, "(others)"), orDash(d.Port), orDash(d.Protocol), d.Connections, byteSize(d.SentBytes), byteSize(d.ReceivedBytes), fmt.Sprint(age(d.LastAt), " ago"),
				})
			}
			return a.print(traffic, append(rows, []any{"Total", "", "", connections, byteSize(traffic.SentBytes), byteSize(traffic.ReceivedBytes)})...)
		}),
	}
}
