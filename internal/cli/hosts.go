package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) host() *cobra.Command {
	command := &cobra.Command{Use: "host", Short: "Inspect the machines that run sandboxes"}
	command.AddCommand(&cobra.Command{
		Use: "ls", Short: "List the hosts; a drained one can go once it has no sandbox, failed or not", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			hosts, err := client.Hosts(ctx)
			if err != nil {
				return err
			}
			rows := [][]any{{"HOST", "STATE", "HYPERVISOR", "CLASS", "MEMORY", "SANDBOXES", "FAILED", "HEARD"}}
			for _, h := range hosts {
				rows = append(rows, []any{h.Name, h.State, h.Hypervisor, h.Class, fmt.Sprint(h.MemoryMB, " MiB"), h.Sandboxes, h.Failed,
					fmt.Sprint(age(h.HeardAt), " ago")})
			}
			return a.print(hosts, rows...)
		}),
	})
	return command
}
