package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) token() *cobra.Command {
	var create api.CreateToken
	add := &cobra.Command{
		Use: "create ID", Short: "Make a token for a sandbox, and print it", Args: cobra.ExactArgs(1),
	}
	add.Flags().StringVar(&create.Name, "name", "", "a label for lists and the audit log")
	add.Flags().Var(limitFlag{&create.RequestsPerMinute, false}, "requests-per-minute", "a limit of its own, within the project's")
	ttl := addExpiryFlag(add)
	add.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		create.TTLSeconds = ttl()
		issued, err := client.CreateToken(ctx, args[0], create)
		return a.printIssued(issued, issued.Key, issued.Secret, err)
	})
	command := &cobra.Command{Use: "token", Short: "Manage tokens that work only inside one sandbox, to hand to an agent"}
	command.AddCommand(add, &cobra.Command{
		Use: "ls ID", Short: "List a sandbox's tokens that still work", Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			return a.printKeys(client.Tokens(ctx, args[0]))
		}),
	}, &cobra.Command{
		Use: "revoke ID TOKEN_ID", Short: "Refuse a sandbox's token, and end its streams", Args: cobra.ExactArgs(2),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			return client.RevokeToken(ctx, args[0], args[1])
		}),
	})
	return command
}
