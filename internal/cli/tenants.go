package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) organisation() *cobra.Command {
	command := &cobra.Command{Use: "org", Short: "Manage organisations; changes need an operator key"}
	command.AddCommand(
		a.createTenant("Make an organisation", func(ctx context.Context, client *api.Client, create api.CreateTenant) (any, error) {
			return client.CreateOrganisation(ctx, create)
		}),
		a.removeEach("NAME", "Delete organisations that are empty; their names stay taken", (*api.Client).DeleteOrganisation),
		&cobra.Command{
			Use: "ls", Short: "List organisations, with their usage and quotas", Args: cobra.NoArgs,
			RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
				organisations, err := allPages(func(cursor string) (api.Page[api.Organisation], error) { return client.Organisations(ctx, cursor) })
				if err != nil {
					return err
				}
				return a.print(organisations, usageRows(organisations)...)
			}),
		},
		a.history(api.ScopeOrg, "an organisation"))
	return command
}

func (a *app) project() *cobra.Command {
	command := &cobra.Command{Use: "project", Short: "Manage an organisation's projects; changes need an admin key"}
	organisation := addOrganisationFlag(command)
	command.AddCommand(
		a.createTenant("Make a project", func(ctx context.Context, client *api.Client, create api.CreateTenant) (any, error) {
			within, err := organisation(ctx, client)
			if err != nil {
				return nil, err
			}
			return client.CreateProject(ctx, within, create)
		}),
		a.removeEach("NAME", "Delete projects that are empty; their names stay taken", func(client *api.Client, ctx context.Context, name string) error {
			within, err := organisation(ctx, client)
			if err != nil {
				return err
			}
			return client.DeleteProject(ctx, within, name)
		}),
		&cobra.Command{
			Use: "ls", Short: "List projects, with their usage and quotas", Args: cobra.NoArgs,
			RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
				within, err := organisation(ctx, client)
				if err != nil {
					return err
				}
				projects, err := allPages(func(cursor string) (api.Page[api.Project], error) { return client.Projects(ctx, within, cursor) })
				if err != nil {
					return err
				}
				return a.print(projects, usageRows(nil, projects...)...)
			}),
		},
		a.history(api.ScopeProject, "a project"))
	return command
}

func (a *app) createTenant(short string, create func(context.Context, *api.Client, api.CreateTenant) (any, error)) *cobra.Command {
	command := &cobra.Command{Use: "create NAME", Short: short + ", whose name cannot change", Args: cobra.ExactArgs(1)}
	changed := addQuotaFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		made, err := create(ctx, client, api.CreateTenant{Name: args[0], Quota: changed(api.Quota{})})
		if err != nil {
			return err
		}
		return a.print(made)
	})
	return command
}

// addOrganisationFlag gives the one that is named, or else the key's.
func addOrganisationFlag(command *cobra.Command) func(context.Context, *api.Client) (string, error) {
	named := command.PersistentFlags().String("org", "", "the organisation (default the key's)")
	return func(ctx context.Context, client *api.Client) (string, error) {
		return organisationOr(ctx, client, *named)
	}
}

func organisationOr(ctx context.Context, client *api.Client, named string) (string, error) {
	if named != "" {
		return named, nil
	}
	own, err := client.WhoAmI(ctx)
	return own.Organisation, err
}
