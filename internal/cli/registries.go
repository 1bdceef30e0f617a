package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) registry() *cobra.Command {
	var login api.RegistryLogin
	logIn := &cobra.Command{
		Use: "login HOST --username NAME", Short: "Keep a login for the project's pulls, reading its password from standard input", Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			password, err := readSecret()
			if err != nil {
				return err
			}
			login.Password = strings.TrimSpace(password)
			registry, err := client.SetRegistryLogin(ctx, args[0], login)
			if err != nil {
				return err
			}
			return a.print(registry, registryRows(registry)...)
		}),
	}
	required(logIn, &login.Username, "username", "the registry's name for you")
	command := &cobra.Command{Use: "registry", Short: "Manage logins to private image registries"}
	command.AddCommand(logIn, &cobra.Command{
		Use: "ls", Short: "List the logins", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			registries, err := client.Registries(ctx)
			if err != nil {
				return err
			}
			return a.print(registries, registryRows(registries...)...)
		}),
	}, &cobra.Command{
		Use: "logout HOST", Short: "Forget a login", Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			return client.DeleteRegistryLogin(ctx, args[0])
		}),
	})
	return command
}

func registryRows(registries ...api.Registry) [][]any {
	rows := [][]any{{"REGISTRY", "USERNAME", "AGE"}}
	for _, registry := range registries {
		rows = append(rows, []any{registry.Host, registry.Username, age(registry.UpdatedAt)})
	}
	return rows
}
