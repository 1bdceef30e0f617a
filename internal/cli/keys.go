package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const defaultTenant = "default"

func (a *app) key() *cobra.Command {
	command := &cobra.Command{
		Use: "key", Short: "Manage API keys",
		Long: "Manage API keys: in the database at YURT_DATABASE_URL, or else through the API\nwith the admin key in YURT_API_KEY, or else in the local stack's database.",
	}
	command.AddCommand(a.createKey(), a.listKeys(), &cobra.Command{
		Use: "revoke ID", Short: "Refuse a key and the tokens that it made, and end their streams", Args: cobra.ExactArgs(1),
		RunE: a.withClientOrStore(
			func(ctx context.Context, client *api.Client, args []string) error {
				return client.RevokeKey(ctx, args[0])
			},
			func(ctx context.Context, records *store.Store, args []string) error {
				return records.Revoke(ctx, "", args[0], operator())
			},
		),
	})
	return command
}

func (a *app) createKey() *cobra.Command {
	var create api.CreateKey
	command := &cobra.Command{
		Use: "create NAME", Short: "Make a key, and its organisation and project if they are new", Args: cobra.ExactArgs(1),
	}
	flags := command.Flags()
	flags.StringVar(&create.Organisation, "org", "", `the organisation (default the calling key's, or "default")`)
	flags.StringVar(&create.Project, "project", "", `the project, which owns what the key makes (default the calling key's, or "default")`)
	flags.StringVar((*string)(&create.Role), "role", string(api.RoleMember), "viewer, member, admin or operator")
	admin, ttl := flags.Bool("admin", false, "short for --role admin"), addExpiryFlag(command)
	command.MarkFlagsMutuallyExclusive("role", "admin")
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		if create.Name, create.TTLSeconds = args[0], ttl(); *admin {
			create.Role = api.RoleAdmin
		}
		return refuseBlank(command, "role")
	}
	command.RunE = a.withClientOrStore(func(ctx context.Context, client *api.Client, _ []string) error {
		issued, err := createKeyAndTenant(ctx, client, create)
		return a.printIssued(issued, issued.Key, issued.Secret, err)
	}, func(ctx context.Context, records *store.Store, _ []string) error {
		id, secret, err := records.CreateKey(ctx, store.NewKey{
			Organisation: cmp.Or(create.Organisation, defaultTenant), Project: cmp.Or(create.Project, defaultTenant),
			Name: create.Name, Role: create.Role, TTL: time.Duration(create.TTLSeconds) * time.Second, Actor: operator(),
		})
		if err != nil {
			return err
		}
		key, err := records.Key(ctx, id)
		return a.printIssued(api.IssuedKey{Key: key, Secret: secret}, key, secret, err)
	})
	return command
}

func createKeyAndTenant(ctx context.Context, client *api.Client, create api.CreateKey) (issued api.IssuedKey, err error) {
	own, err := client.WhoAmI(ctx)
	if err != nil {
		return issued, err
	}
	if create.Organisation = cmp.Or(create.Organisation, own.Organisation); create.Organisation != own.Organisation {
		create.Project = cmp.Or(create.Project, defaultTenant)
	}
	for {
		switch issued, err = client.CreateKey(ctx, create); {
		case api.CodeOf(err) == api.CodeOrganisationNotFound && own.Role == api.RoleOperator:
			_, err = client.CreateOrganisation(ctx, api.CreateTenant{Name: create.Organisation})
		case api.CodeOf(err) == api.CodeProjectNotFound:
			_, err = client.CreateProject(ctx, create.Organisation, api.CreateTenant{Name: create.Project})
		default:
			return issued, err
		}
		if err != nil {
			return issued, err
		}
	}
}

func (a *app) listKeys() *cobra.Command {
	command := &cobra.Command{Use: "ls", Short: "List keys, newest first", Args: cobra.NoArgs}
	organisation, project := command.Flags().String("org", "", "only this organisation's"), command.Flags().String("project", "", "only this project's")
	command.RunE = a.withClientOrStore(func(ctx context.Context, client *api.Client, _ []string) error {
		return a.printKeys(allPages(func(cursor string) (api.Page[api.Key], error) {
			return client.Keys(ctx, *organisation, *project, cursor)
		}))
	}, func(ctx context.Context, records *store.Store, _ []string) (err error) {
		var tenant store.Tenant
		if *organisation+*project != "" {
			if tenant, err = records.Tenant(ctx, cmp.Or(*organisation, defaultTenant), *project); err != nil {
				return err
			}
		}
		return a.printKeys(records.Keys(ctx, tenant, time.Now().AddDate(1, 0, 0), "", math.MaxInt32))
	})
	return command
}

func (a *app) whoAmI() *cobra.Command {
	return &cobra.Command{
		Use: "whoami", Short: "Describe the key or token in use", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			key, err := client.WhoAmI(ctx)
			if err != nil {
				return err
			}
			return a.print(key, keyRows(key)...)
		}),
	}
}

// addExpiryFlag gives whole seconds, and 0 for never.
func addExpiryFlag(command *cobra.Command) func() int {
	given := addSecondsFlag(command, "expires-in", "refuse it after this long")
	return func() int { return *cmp.Or(given(), new(int)) }
}

// printIssued keeps standard output for the secret alone.
func (a *app) printIssued(issued any, key api.Key, secret string, err error) error {
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Made %s in %s/%s, which expires: %s. Only its hash is stored, so it cannot be shown again.\n", key.ID, key.Organisation, key.Project, expiry(key))
	return a.print(issued, []any{secret})
}

func (a *app) printKeys(keys []api.Key, err error) error {
	if err != nil {
		return err
	}
	return a.print(keys, keyRows(keys...)...)
}

func keyRows(keys ...api.Key) [][]any {
	rows := [][]any{{"ID", "ORGANISATION", "PROJECT", "NAME", "ROLE", "CREATED", "EXPIRES", "REVOKED"}}
	for _, key := range keys {
		role := strings.TrimSpace(string(key.Role) + " " + key.Sandbox)
		rows = append(rows, []any{key.ID, key.Organisation, key.Project, orDash(key.Name), role, clock(key.CreatedAt), expiry(key), key.RevokedAt != nil})
	}
	return rows
}

func expiry(key api.Key) string {
	switch {
	case key.ExpiresAt != nil:
		return clock(*key.ExpiresAt)
	case key.Sandbox != "":
		return "with its sandbox"
	default:
		return "never"
	}
}
