package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) fork() *cobra.Command {
	var fork api.Fork
	var metadata []string
	command := &cobra.Command{
		Use: "fork ID", Short: "Copy a sandbox with its memory, and print the copies' ids", Args: cobra.ExactArgs(1),
	}
	command.Flags().IntVarP(&fork.Count, "count", "n", 1, "how many")
	command.Flags().BoolVar(&fork.InheritCredentials, "inherit-credentials", false, "let them use the credentials that are scoped to this sandbox")
	command.Flags().StringArrayVarP(&metadata, "metadata", "m", nil, "a label to add, as NAME=value")
	ttl, wait := addSecondsFlag(command, "ttl", "their time to live; 0 is none (default the sandbox's)"), addWaitFlag(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) (err error) {
		if fork.Metadata, err = pairs("metadata", metadata); err != nil {
			return err
		}
		fork.TTLSeconds, fork.WaitSeconds = ttl(), wait()
		answered := announce("waiting for the copies to start")
		children, err := client.ForkSandbox(ctx, args[0], fork)
		if answered(); err != nil {
			return err
		}
		var rows [][]any
		for _, child := range children {
			rows = append(rows, []any{child.ID})
		}
		return a.print(children, rows...)
	})
	return command
}

func (a *app) rollback() *cobra.Command {
	var rollback api.Rollback
	command := &cobra.Command{Use: "rollback ID SNAPSHOT", Short: "Put a sandbox back as it was in a snapshot, given by id or name", Args: cobra.ExactArgs(2)}
	command.Flags().BoolVar(&rollback.DiskOnly, "disk-only", false, "boot from the snapshot's disk alone")
	wait := addWaitFlag(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		rollback.Snapshot, rollback.WaitSeconds = args[1], wait()
		answered := announce("waiting for %s to roll back", args[0])
		sandbox, err := client.RollBackSandbox(ctx, args[0], rollback)
		if answered(); err != nil {
			return err
		}
		return a.print(sandbox)
	})
	return command
}

func (a *app) snapshot() *cobra.Command {
	command := &cobra.Command{Use: "snapshot", Short: "Take, list and delete snapshots, which also work as templates"}
	var create api.CreateSnapshot
	take := &cobra.Command{
		Use: "create ID", Short: "Take a snapshot of a sandbox, and print its id", Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			answered := announce("waiting for the snapshot to be stored")
			snapshot, err := client.CreateSnapshot(ctx, args[0], create)
			if answered(); err != nil {
				return err
			}
			return a.print(snapshot, []any{snapshot.ID})
		}),
	}
	take.Flags().StringVar(&create.Name, "name", "", "a name to roll back to")
	command.AddCommand(take, a.removeEach("SNAPSHOT", "Delete snapshots, by id", (*api.Client).DeleteSnapshot), &cobra.Command{
		Use: "ls [ID]", Short: "List a sandbox's snapshots, or all, newest first", Args: cobra.MaximumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			snapshots, err := allPages(func(cursor string) (api.Page[api.Snapshot], error) {
				return client.Snapshots(ctx, optional(args), cursor)
			})
			if err != nil {
				return err
			}
			rows := [][]any{{"ID", "NAME", "SANDBOX", "SIZE", "ADDED", "AGE"}}
			for _, s := range snapshots {
				name, added := orDash(s.Name), fmt.Sprintf("%.1f MiB", float64(s.StoredBytes)/(1<<20))
				if s.Periodic {
					name = "(periodic)"
				}
				if !s.Ready {
					added = "not ready"
				}
				rows = append(rows, []any{s.ID, name, s.Sandbox, size(s.Resources), added, age(s.CreatedAt)})
			}
			return a.print(snapshots, rows...)
		}),
	})
	return command
}
