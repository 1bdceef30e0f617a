package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) volume() *cobra.Command {
	command := &cobra.Command{Use: "volume", Short: "Manage disks that outlive sandboxes"}
	var create api.CreateVolume
	add := &cobra.Command{
		Use: "create NAME", Short: "Make an empty volume", Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			create.Name = args[0]
			volume, err := client.CreateVolume(ctx, create)
			if err != nil {
				return err
			}
			return a.print(volume)
		}),
	}
	add.Flags().IntVar(&create.SizeMB, "size-mb", 0, "its size in MiB (default 8192)")
	command.AddCommand(add, a.removeEach("NAME", "Delete volumes, with their data", (*api.Client).DeleteVolume), &cobra.Command{
		Use: "ls", Short: "List volumes", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			volumes, err := allPages(func(cursor string) (api.Page[api.Volume], error) { return client.Volumes(ctx, cursor) })
			if err != nil {
				return err
			}
			rows := [][]any{{"NAME", "SIZE", "SANDBOX", "PATH", "STORED"}}
			for _, v := range volumes {
				stored := "never"
				if v.StoredAt != nil {
					stored = fmt.Sprint(age(*v.StoredAt), " ago")
				}
				rows = append(rows, []any{v.Name, fmt.Sprint(v.SizeMB, " MiB"), orDash(v.Sandbox), orDash(v.Path), stored})
			}
			return a.print(volumes, rows...)
		}),
	})
	return command
}
