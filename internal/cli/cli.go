// Package cli is the yurt command.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/stack"
	"github.com/yurt-sandbox/yurt/internal/version"
)

// app holds the flags that every command has.
type app struct {
	stateDir string
	json     bool
}

// exitError ends the program with a code, and with a message if err is set.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// Main runs the command line, and returns the exit code.
func Main() int {
	a := &app{}
	root := &cobra.Command{
		Use:           "yurt",
		Short:         "Run commands in microVM sandboxes",
		Version:       version.Number,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			return refuseBlank(command, "allow", "deny", "policy", "credential", "scope", "org", "project", "user-id", "sandbox", "state",
				"host", "method", "path", "bindings", "rate-limit", "sandbox-rate-limit", "rate-window", "expires-in", "vault-path", "count", "size-mb")
		},
	}
	root.PersistentFlags().StringVar(&a.stateDir, "state-dir", os.Getenv("YURT_STATE_DIR"), "the local stack's directory (YURT_STATE_DIR; default "+stack.DefaultDir+")")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for scripts")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Sandboxes:", []*cobra.Command{a.run(), a.create(), a.exec(), a.shell(), a.copy(), a.file(), a.list(), a.usage(), a.update(), a.remove(), a.pool(), a.mcp()}},
		{"Sleeping and branching:", []*cobra.Command{a.pause(), a.suspend(), a.wake(), a.reboot(), a.fork(), a.snapshot(), a.rollback(), a.volume()}},
		{"Templates:", []*cobra.Command{a.template(), a.registry()}},
		{"Ports:", []*cobra.Command{a.port(), a.forward()}},
		{"Network and credentials:", []*cobra.Command{a.network(), a.credential(), a.ceiling(), a.audit()}},
		{"Tenants:", []*cobra.Command{a.whoAmI(), a.token(), a.key(), a.quota(), a.project(), a.organisation()}},
		{"The local stack:", []*cobra.Command{a.up(), a.down(), a.status(), a.env(), a.doctor(), a.setup()}},
		{"Operators:", []*cobra.Command{a.host(), machine(), a.bench(), a.vault(), serve(), a.supervise()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}

	err := root.Execute()
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	if code := api.CodeOf(exit.err); code != "" {
		fmt.Fprintf(os.Stderr, "yurt: %v (%s)\n", exit.err, code)
	} else if exit.err != nil {
		fmt.Fprintln(os.Stderr, "yurt:", exit.err)
	}
	return exit.code
}

func (a *app) dir() string { return cmp.Or(a.stateDir, stack.DefaultDir) }

// client uses YURT_URL when that is set, and the local stack otherwise. The
// --state-dir flag is the more deliberate choice, so it wins.
func (a *app) client(command *cobra.Command) (*api.Client, error) {
	url, key := os.Getenv("YURT_URL"), os.Getenv("YURT_API_KEY")
	if command.Flags().Changed("state-dir") {
		url, key = "", ""
	}
	if url != "" {
		if key == "" {
			return nil, errors.New("YURT_URL is set, so YURT_API_KEY must be too")
		}
		return &api.Client{URL: url, Key: key}, nil
	}
	local, err := stack.Open(a.dir())
	if err != nil {
		return nil, err
	}
	if !local.Running() {
		return nil, fmt.Errorf("the stack in %s is down; run `yurt up`", local.Dir)
	}
	access, err := local.Access()
	access.APIKey = cmp.Or(key, access.APIKey)
	return access.Client(), err
}

// withClient adapts a function that needs the API to cobra.
func (a *app) withClient(run func(context.Context, *api.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		client, err := a.client(command)
		if err != nil {
			return err
		}
		return run(command.Context(), client, args)
	}
}

func untilInterrupted(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
}

// print writes value as JSON if that was asked for, and otherwise rows as a table.
func (a *app) print(value any, rows ...[]any) error {
	if a.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = agent.Printable(fmt.Sprint(cell), 2048)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// refuseBlank refuses flags that were given as empty or zero. That is usually an unset
// shell variable, and would be taken to mean no limit or the widest scope.
func refuseBlank(command *cobra.Command, names ...string) error {
	for _, name := range names {
		blank := map[string]string{"stringSlice": "[]", "stringArray": "[]", "int": "0", "duration": "0s"}
		if flag := command.Flag(name); flag != nil && flag.Changed && flag.Value.String() == blank[flag.Value.Type()] {
			return fmt.Errorf("--%s is empty or zero; give it a value, or leave it out", name)
		}
	}
	return nil
}

// pairs reads repeated NAME=value flags. Commas in a value are just commas.
func pairs(flag string, entries []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, fmt.Errorf("--%s %q must be NAME=value", flag, entry)
		}
		parsed[name] = value
	}
	return parsed, nil
}
