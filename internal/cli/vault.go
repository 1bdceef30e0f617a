package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	vault "github.com/hashicorp/vault/api"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/stack"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func addMountFlags(flags *pflag.FlagSet, mounts *vaultinject.Mounts) {
	defaults := vaultinject.DefaultMounts
	flags.StringVar(&mounts.Credentials, "vault-kv-mount", defaults.Credentials, "where Vault keeps credentials")
	flags.StringVar(&mounts.Auth, "vault-auth-mount", defaults.Auth, "where gateways exchange grants for tokens")
	flags.StringVar(&mounts.Transit, "vault-transit-mount", defaults.Transit, "where Vault signs grants and wraps the keys of snapshots")
	flags.StringVar(&mounts.PKI, "vault-pki-mount", defaults.PKI, "where Vault keeps the roots that guests trust")
}

// vaultOperator is the commands that need an operator's Vault token, which no service has.
type vaultOperator struct {
	*app
	mounts                               vaultinject.Mounts
	organisation, project, userID, scope string
}

func (a *app) vault() *cobra.Command {
	v := &vaultOperator{app: a}
	command := &cobra.Command{
		Use: "vault", Short: "Prepare Vault and grant its paths",
		Long: "Prepare Vault and grant its paths, with VAULT_ADDR and VAULT_TOKEN or else in the local stack.",
	}
	addMountFlags(command.PersistentFlags(), &v.mounts)
	command.AddCommand(&cobra.Command{
		Use: "setup", Short: "Make Yurt's mounts and policies; `yurt up` does this itself", Args: cobra.NoArgs,
		RunE: v.run(func(ctx context.Context, client *vault.Client, _ []string) error {
			if err := vaultinject.Setup(ctx, client, v.mounts); err != nil {
				return err
			}
			policies := map[string]string{"control": v.mounts.ControlPolicy(), "gateway": v.mounts.GatewayPolicy()}
			return a.print(policies, []any{"The control plane's policy:", policies["control"]}, []any{"The gateways' policy:", policies["gateway"]})
		}),
	}, &cobra.Command{
		Use: "rotate-root", Short: "Make a new root for new sandboxes; the others keep theirs", Args: cobra.NoArgs,
		RunE: v.run(func(ctx context.Context, client *vault.Client, _ []string) error {
			id, err := vaultinject.RotateRoot(ctx, client, v.mounts)
			if err != nil {
				return err
			}
			return a.print(map[string]string{"issuer_id": id}, []any{id})
		}),
	},
		v.scoped("grant PATH", "Let a scope's credentials refer to a Vault path", "vault.grant", vaultinject.GrantPath),
		v.scoped("revoke PATH", "Take a granted path back", "vault.revoke", revokePath),
		v.scoped("grants", "List the paths granted to a scope", "", nil),
	)
	return command
}

func (v *vaultOperator) run(use func(context.Context, *vault.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		client, err := v.client(command)
		if err = errors.Join(err, v.mounts.Check()); err != nil {
			return err
		}
		return use(command.Context(), client, args)
	}
}

func (v *vaultOperator) client(command *cobra.Command) (*vault.Client, error) {
	if os.Getenv("VAULT_TOKEN") != "" && !command.Flags().Changed("state-dir") {
		return vault.NewClient(nil)
	}
	local, err := stack.Open(v.dir())
	if err == nil {
		err = becomeRoot("to reach the stack's Vault")
	}
	if err != nil {
		return nil, err
	}
	return local.VaultOperator()
}

type pathChange func(context.Context, *vault.Client, vaultinject.Mounts, vaultinject.Scope, string) error

// revokePath refuses a path that was not granted, since a typo must not look like a revocation.
func revokePath(ctx context.Context, client *vault.Client, mounts vaultinject.Mounts, scope vaultinject.Scope, path string) error {
	granted, err := vaultinject.GrantedPaths(ctx, client, mounts, scope)
	// Revoking comes either way, to finish one that was cut short.
	if err = errors.Join(err, vaultinject.RevokePath(ctx, client, mounts, scope, path)); err == nil && !slices.Contains(granted, strings.TrimLeft(path, "/")) {
		err = fmt.Errorf("%q is not granted to that scope, which has %q", path, granted)
	}
	return err
}

// scoped makes a command that applies change to a path, if change is not nil, and lists the scope's paths.
func (v *vaultOperator) scoped(use, short, action string, change pathChange) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	if change != nil {
		command.Args = cobra.ExactArgs(1)
	}
	command.Flags().StringVar(&v.organisation, "org", "default", "the organisation")
	command.Flags().StringVar(&v.project, "project", "default", "the project")
	command.Flags().StringVar(&v.scope, "scope", "project", "org for the whole organisation")
	command.Flags().StringVar(&v.userID, "user-id", "", "only this end user of the project")
	command.MarkFlagsMutuallyExclusive("scope", "project")
	command.MarkFlagsMutuallyExclusive("scope", "user-id")
	command.RunE = v.run(func(_ context.Context, client *vault.Client, args []string) error {
		return v.withStore(func(ctx context.Context, records *store.Store, _ []string) error {
			if v.scope == string(api.ScopeOrg) {
				v.project = ""
			} else if v.scope != string(api.ScopeProject) {
				return errors.New("--scope is org or project")
			}
			tenant, err := records.Tenant(ctx, v.organisation, v.project)
			owner := store.Owner{Tenant: tenant, UserID: v.userID}
			if err != nil {
				return err
			}
			scope := vaultinject.Tenant{Org: tenant.Org, Project: int64(tenant.Project), UserID: v.userID}.Scope(owner.Kind())
			if change != nil {
				if err := change(ctx, client, v.mounts, scope, args[0]); err != nil {
					return err
				}
				if err := records.Record(ctx, store.Change{Tenant: tenant, UserID: v.userID, Actor: operator(), Action: action, Detail: args[0]}); err != nil {
					return fmt.Errorf("the change was made, but is not in the audit log: %w", err)
				}
			}
			return v.printPaths(ctx, client, scope, owner.Kind())
		})(command, args)
	})
	return command
}

func (v *vaultOperator) printPaths(ctx context.Context, client *vault.Client, scope vaultinject.Scope, kind api.Scope) error {
	paths, err := vaultinject.GrantedPaths(ctx, client, v.mounts, scope)
	if err != nil {
		return err
	}
	rows := [][]any{{fmt.Sprintf("PATHS GRANTED TO THE %s", strings.ToUpper(string(kind)))}}
	for _, path := range paths {
		rows = append(rows, []any{path})
	}
	return v.print(append([]string{}, paths...), rows...)
}
