package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) printCeiling(ceiling api.Ceiling, err error) error {
	if err != nil {
		return err
	}
	rows := ruleRows(ceiling.Allow, ceiling.Deny)
	if ceiling.Allow == nil {
		rows = append(rows, []any{"Sandboxes may be allowed anything that is not denied."})
	} else if len(ceiling.Allow) == 0 {
		rows = append(rows, []any{"Nothing is allowed."})
	}
	return a.print(ceiling, rows...)
}

func (a *app) ceiling() *cobra.Command {
	var scope api.Scope
	set := &cobra.Command{
		Use:   "set",
		Short: "Replace the ceiling, for running sandboxes too; needs an admin key",
		Args:  cobra.NoArgs,
	}
	flags := addRuleFlags(set)
	set.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		var ceiling api.Ceiling
		if !flags.given() {
			return errors.New("give --allow, --deny or --policy; `yurt ceiling rm` removes a ceiling")
		}
		if err := flags.read(&ceiling, &ceiling.Allow, &ceiling.Deny); err != nil {
			return err
		}
		return a.printCeiling(client.SetCeiling(ctx, scope, ceiling))
	})
	command := &cobra.Command{Use: "ceiling", Short: "Bound what any sandbox of the project or organisation may reach"}
	command.PersistentFlags().StringVar((*string)(&scope), "scope", "project", "project or org")
	command.AddCommand(set, &cobra.Command{
		Use: "show", Short: "Show the ceiling", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			return a.printCeiling(client.Ceiling(ctx, scope))
		}),
	}, &cobra.Command{
		Use: "rm", Short: "Remove the ceiling; needs an admin key", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			return a.printCeiling(client.SetCeiling(ctx, scope, api.Ceiling{}))
		}),
	})
	return command
}
