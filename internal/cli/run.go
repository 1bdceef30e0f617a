package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

const exitCodes = `The exit code is the command's own, or 124 after a timeout, 125 if Yurt failed,
126 if the program cannot be run and 127 if it does not exist.`

// commandFlags are shared by run and exec.
type commandFlags struct {
	request api.RunCommand
	timeout time.Duration
}

func addCommandFlags(command *cobra.Command) *commandFlags {
	f := &commandFlags{}
	flags := command.Flags()
	flags.StringVar(&f.request.Cwd, "cwd", "", "the working directory (default the user's home)")
	flags.StringVarP(&f.request.User, "user", "u", "", "the user in the sandbox (default root)")
	flags.DurationVar(&f.timeout, "timeout", 0, "kill the command and its children after this long")
	return f
}

func (f *commandFlags) command(argv []string) api.RunCommand {
	f.request.Argv, f.request.TimeoutSeconds = argv, f.timeout.Seconds()
	return f.request
}

func (a *app) run() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Run a command in a new sandbox, then delete the sandbox",
		Long:  "Run a command in a new sandbox, then delete the sandbox.\n\n" + exitCodes,
		Args:  cobra.MinimumNArgs(1),
	}
	command.Flags().SetInterspersed(false)
	create, flags := addCreateFlags(command), addCommandFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, argv []string) error {
		// Caught from here on, since dying between create and delete would leak the sandbox.
		s := a.newSession(client)
		sandbox, err := create.create(ctx, client)
		if err != nil {
			return err
		}
		err = s.run(ctx, sandbox.ID, flags.command(argv))
		if deleteErr := client.DeleteSandbox(ctx, sandbox.ID); deleteErr != nil {
			fmt.Fprintf(os.Stderr, "yurt: sandbox %s may still exist: %v\n", sandbox.ID, deleteErr)
		}
		return err
	})
	return command
}

func (a *app) exec() *cobra.Command {
	var env []string
	command := &cobra.Command{
		Use:   "exec [flags] ID -- PROGRAM [ARG...]",
		Short: "Run a command in an existing sandbox",
		Long:  "Run a command in an existing sandbox.\n\n" + exitCodes,
		Args:  cobra.MinimumNArgs(2),
	}
	flags := addCommandFlags(command)
	command.Flags().StringArrayVarP(&env, "env", "e", nil, "a variable, as NAME=value")
	command.Flags().BoolVarP(&flags.request.Background, "background", "d", false, "start the command, print its id and return")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, args []string) (err error) {
		if flags.request.Env, err = pairs("env", env); err != nil {
			return err
		}
		run := flags.command(args[1:])
		if !run.Background {
			return a.newSession(client).run(ctx, args[0], run)
		}
		started, err := client.Run(ctx, args[0], run)
		if err != nil {
			return err
		}
		return a.print(started.Command, []any{started.ID})
	})
	return command
}

func runsProgram(command *cobra.Command) bool {
	return slices.Contains([]string{"run", "exec", "shell"}, pathOf(command))
}

// failureCode keeps Yurt's own failures apart from a program's, as env(1) does.
func failureCode(command *cobra.Command, err error) int {
	switch {
	case !runsProgram(command):
		return 1
	case api.CodeOf(err) == api.CodeExecutableNotFound:
		return 127
	case api.CodeOf(err) == api.CodeCommandStartFailed:
		return 126
	default:
		return 125
	}
}
