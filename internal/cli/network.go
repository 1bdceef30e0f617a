package cli

import (
	"cmp"
	"context"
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

// read fills in a policy or a ceiling, whose lists these are, from the file and then the flags.
func (f *networkFlags) read(document any, allow, deny *[]api.Rule) (err error) {
	if f.file != "" {
		err = strictjson.ReadFile(f.file, document)
	}
	*allow, *deny = append(*allow, rules(f.allow)...), append(*deny, rules(f.deny)...)
	return err
}

func (f *networkFlags) network() (network api.Network, err error) {
	err = f.read(&network, &network.Allow, &network.Deny)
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
		Use:   "set ID",
		Short: "Replace a sandbox's policy; with no flags, allow nothing",
		Args:  cobra.ExactArgs(1),
	}
	flags := addNetworkFlags(set)
	set.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		network, err := flags.network()
		if err != nil {
			return err
		}
		return a.printNetwork(client.SetNetwork(ctx, args[0], network))
	})
	command := &cobra.Command{Use: "network", Short: "Show or change what a sandbox may reach"}
	command.AddCommand(&cobra.Command{
		Use:   "allow ID HOST...",
		Short: "Let a sandbox reach more hosts, and keep the rest of its policy",
		Args:  cobra.MinimumNArgs(2),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			return a.printNetwork(client.ExtendNetwork(ctx, args[0], api.ExtendNetwork{Allow: rules(args[1:])}))
		}),
	}, set, &cobra.Command{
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
