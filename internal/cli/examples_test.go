package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// parseExample checks each call of yurt in a script as far as can be done without running it, and returns their commands' paths.
func parseExample(script string) (paths []string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "yurt" {
			path, callErr := parseCall(call.Args[1:])
			paths, err = append(paths, path), errors.Join(err, callErr)
		}
		return true
	})
	return paths, err
}

func parseCall(words []*syntax.Word) (path string, err error) {
	args, err := expand.Fields(&expand.Config{
		Env:      expand.FuncEnviron(func(name string) string { return map[bool]string{false: "value"}[name == "IFS"] }),
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error { _, err := fmt.Fprint(w, "value"); return err },
	}, words...)
	if err != nil {
		return "", err
	}
	command, args, err := newRoot().Find(args)
	if err = cmp.Or(err, command.ParseFlags(args)); err == nil {
		err = errors.Join(command.ValidateArgs(command.Flags().Args()), command.ValidateRequiredFlags(), command.ValidateFlagGroups())
	}
	return pathOf(command), err
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	commands := map[string]bool{}
	walk(newRoot(), func(command *cobra.Command) {
		own := pathOf(command)
		commands[own] = true
		paths, err := parseExample(command.Example)
		if err != nil {
			t.Errorf("the examples of %q: %v", own, err)
		}
		if !slices.ContainsFunc(paths, func(path string) bool { return own == "" || strings.HasPrefix(path+" ", own+" ") }) {
			t.Errorf("%q has no example of itself; add one to examples.go", own)
		}
	})
	for path := range examples {
		Equal(t, "whether there is a command for the examples of "+path, commands[path], true)
	}
}

func TestABadExampleIsCaught(t *testing.T) {
	for script, cause := range map[string]string{
		`yurt lss`: "no command", `yurt port open "$id" 80`: "no command", `x=$(yurt create --size 1)`: "unknown flag", `true | yurt fork`: "takes ID",
		`yurt create --ttl soon`: "invalid argument", `yurt serve control`: "required flag", `yurt update "$id"`: "at least one", `yurt ls "`: "quote",
	} {
		_, err := parseExample(script)
		Contains(t, "the error of "+script, fmt.Sprint(err), cause)
	}
}

func TestTheManualListsEveryCommand(t *testing.T) {
	manual := string(Must(os.ReadFile(filepath.Join(Root(), "docs", "cli.md")))(t))
	for _, command := range newRoot().Commands() {
		_, rest, found := strings.Cut(manual, "\n| `"+command.Name()+"` ")
		row, _, _ := strings.Cut(rest, "\n")
		Equal(t, "whether docs/cli.md has a row for "+command.Name(), found, !command.Hidden)
		for _, child := range command.Commands() {
			Contains(t, "the row of "+command.Name(), row, "`"+child.Name()+"`")
		}
	}
}

func TestAMistakeFailsAndSaysWhatWouldBeRight(t *testing.T) {
	user := newAccount(t)
	for line, want := range map[string]string{
		"craete --ttl 1h":         "1 try `yurt create`",
		"ps":                      "1 try `yurt ls`",
		"templates":               "1 try `yurt template`",
		"version":                 "1 try `yurt --version`",
		"template list":           "1 try `yurt template ls`",
		"port xyzzy":              "1 it has expose, ls, ",
		"help port expos":         "1 try `yurt port expose`",
		"fork":                    "1 takes ID, and was given 0. For example:\n  yurt fork",
		"ls --all":                "1 `yurt ls --help` lists them",
		"credential set a secret": "1 read from standard input",
		"exec abc ls -l":          "125 put -- before the program",
		"run":                     "125 takes -- PROGRAM [ARG...]",
		"create --memory 1G":      "1 try --memory-mb",
		"create --ttl 60":         "1 such as 90s",
		"exec -it abc bash":       "125 `yurt shell ID` opens a terminal",
		"rm abc ":                 "1 an argument is empty",
		"exec  -- true":           "125 an argument is empty",
		"exec abc -- echo ":       "125 there is no local stack",
		"logs contrl":             "1 there are control, gateway",
		"logs --level loud":       "1 must be debug, info, warn or error",
		"logs --since=-5m":        "1 give how long ago",
		"logs --request-id=":      "1 is empty",
		"logs":                    "1 there is no local stack",
		"completion \x1b[2J":      "1 there is for bash, zsh and fish",
	} {
		stdout, stderr, code := user.yurt(strings.Split(line, " ")...)
		wantCode, advice, _ := strings.Cut(want, " ")
		Equal(t, "the exit code and output of "+line, fmt.Sprint(code)+stdout, wantCode)
		Contains(t, "the error of "+line, stderr, advice)
	}
	for _, line := range []string{"", "port", "help port", "port --help"} {
		stdout, _, code := user.yurt(strings.Fields(line)...)
		Equal(t, "the exit code of "+line, code, 0)
		Contains(t, "the help", stdout, "Examples:")
	}
}
