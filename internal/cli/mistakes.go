package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/yurt-sandbox/yurt/api"
)

// otherNames are what other tools call a command. They are suggested, and never run.
var otherNames = map[string][]string{
	"ls": {"list", "ps", "sandbox", "sandboxes"}, "rm": {"delete", "remove", "kill", "destroy"}, "create": {"new", "add"}, "set": {"add", "create", "deny"},
	"show": {"get", "ls", "list"}, "shell": {"ssh", "attach"}, "cp": {"copy", "upload", "download"}, "wake": {"resume", "start"}, "suspend": {"stop", "sleep"},
	"up": {"start"}, "down": {"stop"}, "fork": {"clone"}, "console": {"ui", "web", "dashboard", "login"}, "template": {"build", "image", "images"},
	"credential": {"secret", "secrets"}, "port": {"expose"}, "revoke": {"rm", "delete"}, "usage": {"top", "stats"},
}

// explainMistakes makes a wrong command or a wrong number of arguments say what would be right.
func explainMistakes(command *cobra.Command) {
	command.SuggestFor, command.SuggestionsMinimumDistance = otherNames[command.Name()], 2
	if command.HasSubCommands() {
		// Left alone, cobra answers a mistyped subcommand with the help, and succeeds.
		command.Args, command.RunE = refuseUnknown, func(command *cobra.Command, _ []string) error { return command.Help() }
		return
	}
	check := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		err := check(command, args)
		// A program may be given empty arguments, and comes after any id.
		if err == nil && (slices.Contains(args, "") && !runsProgram(command) || len(args) > 0 && args[0] == "") {
			return errors.New("an argument is empty; is a shell variable unset?")
		}
		if _, own := errors.AsType[explained](err); err == nil || own {
			return err
		}
		// The arguments are not quoted back, since one may be a secret.
		_, wanted, _ := strings.Cut(strings.Replace(command.Use, " [flags]", "", 1), " ")
		if wanted == "" {
			wanted = "no arguments"
		}
		example, _, _ := strings.Cut(command.Example, "\n")
		return fmt.Errorf("`%s` takes %s, and was given %d. For example:\n%s", command.CommandPath(), wanted, len(args), example)
	}
}

// explained is a complaint about arguments that needs nothing added.
type explained struct{ error }

func refuseUnknown(parent *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	advice := "`yurt --help` lists them"
	if parent.HasParent() {
		var names []string
		for _, command := range parent.Commands() {
			names = append(names, command.Name())
		}
		advice = "it has " + strings.Join(names, ", ")
	}
	if args[0] == "version" && !parent.HasParent() {
		advice = "try `yurt --version`"
	} else if near := suggestions(parent, args[0]); len(near) > 0 {
		advice = fmt.Sprintf("try `%s %s`", parent.CommandPath(), strings.Join(near, "` or `"+parent.CommandPath()+" "))
	}
	return fmt.Errorf("`%s` has no command %q; %s", parent.CommandPath(), args[0], advice)
}

// suggestions go by spelling only when no command goes by that name elsewhere.
func suggestions(parent *cobra.Command, typed string) (names []string) {
	for _, command := range parent.Commands() {
		if slices.Contains(command.SuggestFor, typed) || typed == command.Name()+"s" {
			names = append(names, command.Name())
		}
	}
	if len(names) == 0 {
		names = parent.SuggestionsFor(typed)
	}
	return names[:min(len(names), 3)]
}

func explainFlagError(command *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() == "duration" {
		return fmt.Errorf("--%s is %q, and must be a time such as 90s, 15m or 24h", invalid.GetFlag().Name, invalid.GetValue())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var longer []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if name := unknown.GetSpecifiedName(); len(name) > 1 && (strings.HasPrefix(flag.Name, name) || name == flag.Name+"s") {
			longer = append(longer, "--"+flag.Name)
		}
	})
	switch args := command.Flags().Args(); {
	case command.HasSubCommands() && len(args) > 0:
		// The flag may well be one of the command that was meant.
		return refuseUnknown(command, args)
	case runsProgram(command) && len(args) > 1:
		return fmt.Errorf("%w; if it is the program's, put -- before the program", err)
	case runsProgram(command) && slices.Contains([]string{"i", "t", "it", "ti"}, unknown.GetSpecifiedShortnames()):
		return fmt.Errorf("%w; piped input needs no flag, and `yurt shell ID` opens a terminal", err)
	case len(longer) > 0:
		return fmt.Errorf("%w; try %s", err, strings.Join(longer, " or "))
	}
	return fmt.Errorf("%w; `%s --help` lists them", err, command.CommandPath())
}

// explainProgram is for a whole shell line that was given as the name of a program.
func explainProgram(argv []string, err error) error {
	if api.CodeOf(err) == api.CodeExecutableNotFound && len(argv) == 1 && strings.Contains(argv[0], " ") {
		return fmt.Errorf("%w; for a shell line, put `sh -c` before it", err)
	}
	return err
}

// help is cobra's, except that it fails for a command that does not exist.
func help() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND...]", Short: "Describe a command, with examples", Args: cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, args []string) error {
			found, rest, err := command.Root().Find(args)
			if err == nil && found.HasSubCommands() {
				err = refuseUnknown(found, rest)
			}
			if err != nil {
				return err
			}
			found.InitDefaultHelpFlag()
			return found.Help()
		},
	}
}
