package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

// networkFlags are shared by every command that sets a policy.
type networkFlags struct {
	allow, deny, credentials []string
	file                     string
}

func addRuleFlags(command *cobra.Command) *networkFlags {
	f := &networkFlags{}
	command.Flags().StringArrayVar(&f.allow, "allow", nil, `a host that may be reached: NAME, *.NAME, CIDR or "*", with an optional :PORT`)
	command.Flags().StringArrayVar(&f.deny, "deny", nil, "a host that may not be reached, whatever is allowed")
	command.Flags().StringVar(&f.file, "policy", "", "a JSON file of the same, which can also limit methods and paths")
	return f
}

func addNetworkFlags(command *cobra.Command) *networkFlags {
	f := addRuleFlags(command)
	command.Flags().StringSliceVar(&f.credentials, "credential", nil, "a stored credential to add to requests for its hosts")
	return f
}

func (f *networkFlags) given() bool {
	return len(f.allow)+len(f.deny)+len(f.credentials)+len(f.file) > 0
}

// rules splits at commas itself, since pflag would drop an empty value without a word.
func rules(flags []string) (rules []api.Rule) {
	for _, flag := range flags {
		rules = append(rules, api.Hosts(strings.Split(flag, ",")...)...)
	}
	return rules
}

func (f *networkFlags) network() (network api.Network, err error) {
	if f.file != "" {
		err = strictjson.ReadFile(f.file, &network)
	}
	network.Allow, network.Deny = append(network.Allow, rules(f.allow)...), append(network.Deny, rules(f.deny)...)
	network.Credentials = append(network.Credentials, f.credentials...)
	return network, err
}

func ruleRows(allow, deny []api.Rule) (rows [][]any) {
	for i, rule := range append(allow, deny...) {
		verb := map[bool]string{true: "allow", false: "deny"}[i < len(allow)]
		if rule.ByName {
			rule.Host += " by_name"
		}
		rows = append(rows, []any{verb, strings.TrimSpace(rule.String() + " " + string(rule.TLS))})
	}
	return rows
}

func (a *app) printNetwork(network api.Network, err error) error {
	if err != nil {
		return err
	}
	rows := ruleRows(network.Allow, network.Deny)
	for _, name := range network.Credentials {
		rows = append(rows, []any{"credential", name})
	}
	for _, host := range cmp.Or(network.Headers, &api.HeaderRules{}).Hosts {
		rows = append(rows, []any{"headers", strings.TrimSpace(host.Host + " " + strings.Join(host.Names, ","))})
	}
	if len(network.Allow) == 0 {
		rows = append(rows, []any{"Nothing is allowed."})
	}
	return a.print(network, rows...)
}

func (a *app) network() *cobra.Command {
	set := &cobra.Command{
		Use:     "set ID",
		Short:   "Replace a sandbox's policy; with no flags, allow nothing",
		Example: `  yurt network set "$id" --allow github.com --credential github`,
		Args:    cobra.ExactArgs(1),
	}
	flags := addNetworkFlags(set)
	set.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		network, err := flags.network()
		if err != nil {
			return err
		}
		return a.printNetwork(client.SetNetwork(ctx, args[0], network))
	})
	command := &cobra.Command{Use: "network", Short: "Show or change what a running sandbox may reach"}
	command.AddCommand(set, &cobra.Command{
		Use:   "show ID",
		Short: "Show a sandbox's policy",
		Args:  cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			sandbox, err := client.Sandbox(ctx, args[0])
			if sandbox.Network == nil {
				sandbox.Network = &api.Network{}
			}
			return a.printNetwork(*sandbox.Network, err)
		}),
	})
	return command
}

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
		Use:     "set",
		Short:   "Replace the ceiling, for running sandboxes too; needs an admin key",
		Example: `  yurt ceiling set --scope org --allow '*.example.com' --allow github.com`,
		Args:    cobra.NoArgs,
	}
	flags := addRuleFlags(set)
	set.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		var ceiling api.Ceiling
		if !flags.given() {
			return errors.New("give --allow, --deny or --policy; `yurt ceiling rm` removes a ceiling")
		}
		if flags.file != "" {
			if err := strictjson.ReadFile(flags.file, &ceiling); err != nil {
				return err
			}
		}
		ceiling.Allow, ceiling.Deny = append(ceiling.Allow, rules(flags.allow)...), append(ceiling.Deny, rules(flags.deny)...)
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
