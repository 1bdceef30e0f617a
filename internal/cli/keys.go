package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/stack"
)

func (a *app) key() *cobra.Command {
	var key store.NewKey
	create := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a key, and its organisation and project if they are new",
		Example: "  yurt key create ci --org acme --project website",
		Args:    cobra.ExactArgs(1),
		RunE: a.withStore(func(ctx context.Context, records *store.Store, args []string) error {
			key.Name, key.Actor = args[0], operator()
			id, secret, err := records.CreateKey(ctx, key)
			if err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "Made key %s. Only its hash is stored, so it cannot be shown again.\n", id)
			return a.print(map[string]string{"id": id, "key": secret}, []any{secret})
		}),
	}
	create.Flags().StringVar(&key.Organisation, "org", "default", "the organisation")
	create.Flags().StringVar(&key.Project, "project", "default", "the project, which owns what the key makes")
	create.Flags().BoolVar(&key.Admin, "admin", false, "let the key change ceilings and the organisation's credentials")

	command := &cobra.Command{Use: "key", Short: "Manage API keys, in YURT_DATABASE_URL or the local stack's database"}
	command.AddCommand(create, &cobra.Command{
		Use:   "ls",
		Short: "List every project's keys",
		Args:  cobra.NoArgs,
		RunE: a.withStore(func(ctx context.Context, records *store.Store, _ []string) error {
			keys, err := records.Keys(ctx)
			if err != nil {
				return err
			}
			rows := [][]any{{"ID", "ORGANISATION", "PROJECT", "NAME", "ROLE", "CREATED", "REVOKED"}}
			for _, key := range keys {
				rows = append(rows, []any{key.ID, key.Organisation, key.Project, key.Name, key.Role, key.CreatedAt.Format(time.DateTime), key.RevokedAt != nil})
			}
			return a.print(keys, rows...)
		}),
	}, &cobra.Command{
		Use:   "revoke ID",
		Short: "Refuse a key from now on",
		Args:  cobra.ExactArgs(1),
		RunE: a.withStore(func(ctx context.Context, records *store.Store, args []string) error {
			return records.RevokeKey(ctx, args[0], operator())
		}),
	})
	return command
}

// operator names whoever runs a command that goes round the API, for the audit log.
func operator() string {
	name := strconv.Itoa(cmp.Or(invoker(), os.Getuid()))
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	return "operator:" + name
}

func (a *app) withStore(run func(context.Context, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		url := os.Getenv("YURT_DATABASE_URL")
		if url == "" {
			local, err := stack.Open(a.dir())
			if err == nil {
				err = becomeRoot("to reach the stack's database")
			}
			if err == nil {
				url, err = local.DatabaseURL()
			}
			if err != nil {
				return err
			}
		}
		records, err := store.Open(command.Context(), url)
		if err != nil {
			return err
		}
		defer records.Close()
		return run(command.Context(), records, args)
	}
}
