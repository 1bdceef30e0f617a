// Package cli is the yurt command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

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
	command, err := newRoot().ExecuteC()
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{failureCode(command, err), err}
	}
	if exit.err != nil {
		complain(exit.err)
	}
	return exit.code
}

// complain prints an error, which may quote a guest or a log.
func complain(err error) {
	text := err.Error()
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		text += fmt.Sprintf(" (%s)", problem.Code)
		if problem.Code == api.CodeInternal && problem.RequestID != "" {
			text += "\nThe control plane's log has the cause. On the local stack: yurt logs --request-id " + problem.RequestID
		}
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = agent.Printable(line, 8192)
	}
	fmt.Fprintln(os.Stderr, "yurt:", strings.Join(lines, "\n"))
}

func newRoot() *cobra.Command {
	a := &app{}
	// Commands are listed as a newcomer would want them, and not by the alphabet.
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "yurt",
		Short:         "Run commands in microVM sandboxes",
		Long:          "Run commands in microVM sandboxes.\n\nIt uses the stack that `yurt up` starts on this machine, or the one at YURT_URL with YURT_API_KEY.",
		Version:       version.Number,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			return refuseBlank(command, "allow", "deny", "policy", "credential", "scope", "org", "project", "user-id", "sandbox", "state", "request-id",
				"host", "method", "path", "bindings", "rate-limit", "sandbox-rate-limit", "rate-window", "expires-in", "vault-path", "count", "size-mb")
		},
	}
	root.PersistentFlags().StringVar(&a.stateDir, "state-dir", os.Getenv("YURT_STATE_DIR"), "the local stack's directory (YURT_STATE_DIR; default "+stack.DefaultDir+")")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for scripts")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Sandboxes:", []*cobra.Command{a.run(), a.create(), a.exec(), a.shell(), a.list(), a.update(), a.remove()}},
		{"Files and ports:", []*cobra.Command{a.copy(), a.file(), a.volume(), a.port(), a.forward()}},
		{"Network and credentials:", []*cobra.Command{a.network(), a.credential(), a.ceiling()}},
		{"Sleeping and branching:", []*cobra.Command{a.pause(), a.suspend(), a.wake(), a.reboot(), a.fork(), a.snapshot(), a.rollback()}},
		{"Templates and pools:", []*cobra.Command{a.template(), a.registry(), a.pool()}},
		{"Seeing what happens:", []*cobra.Command{a.console(), a.events(), a.audit(), a.traffic(), a.usage()}},
		{"The local stack:", []*cobra.Command{a.setup(), a.up(), a.down(), a.status(), a.logs(), a.env(), a.doctor()}},
		{"Keys and tenants:", []*cobra.Command{a.whoAmI(), a.key(), a.token(), a.quota(), a.project(), a.organisation()}},
		{"Running a fleet:", []*cobra.Command{a.host(), machine(), a.vault(), a.bench(), serve(), a.supervise()}},
		{"More:", []*cobra.Command{a.mcp(), completion(), help()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			if command.GroupID = group.title; command.Name() == "help" {
				root.SetHelpCommand(command)
			}
			root.AddCommand(command)
		}
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	walk(root, func(command *cobra.Command) {
		addExamples(command)
		explainMistakes(command)
		a.addCompletions(command)
	})
	return root
}

func walk(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		walk(child, visit)
	}
}

// pathOf is a command's words after "yurt".
func pathOf(command *cobra.Command) string {
	_, path, _ := strings.Cut(command.CommandPath(), " ")
	return path
}

func untilInterrupted(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
}
