package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	// completionPatience is the longest that a Tab waits for the API.
	completionPatience = 2 * time.Second
	maxChoices         = 200
	maxNoteRunes       = 60
)

// plainWord means the same to every shell, quoted or not, and is not a flag. Nothing else is offered.
var plainWord = regexp.MustCompile(`^\w[\w.,:@/+-]*$`)

func completion() *cobra.Command {
	return &cobra.Command{
		Use: "completion bash|zsh|fish", Short: "Print a script that completes commands, flags, ids and names", Args: cobra.ExactArgs(1),
		Long: "Print a script that completes commands, flags, ids and names.\n\nBash needs the package bash-completion.",
		RunE: func(command *cobra.Command, args []string) error {
			switch root := command.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(os.Stdout, true)
			case "zsh":
				return root.GenZshCompletion(os.Stdout)
			case "fish":
				return root.GenFishCompletion(os.Stdout, true)
			}
			return fmt.Errorf("there is no completion for %q; there is for bash, zsh and fish", args[0])
		},
	}
}

// tab is one request to complete a word.
type tab struct {
	ctx     context.Context
	app     *app
	command *cobra.Command
	// args are the arguments before the word.
	args []string
	// head is the part of the word that is settled, such as the earlier items of a list. typed is the rest.
	head, typed string

	choices   []cobra.Completion
	directive cobra.ShellCompDirective
}

// A completer offers what it can. A failure is no more than having nothing to offer.
type completer func(*tab)

// live makes a completer that asks the API, once and never through sudo.
func live(complete func(*tab, *api.Client)) completer {
	return func(t *tab) {
		if client, err := t.app.client(t.command); err == nil {
			client.Patience = -1
			complete(t, client)
		}
	}
}

// offer takes text from users and guests, none of which may mean anything to a shell or a terminal.
func (t *tab) offer(word string, notes ...any) {
	if !strings.HasPrefix(word, t.typed) || !plainWord.MatchString(t.head+word) || len(t.choices) == maxChoices {
		return
	}
	var parts []string
	for _, note := range notes {
		if text := fmt.Sprint(note); text != "" {
			parts = append(parts, text)
		}
	}
	note := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,:=@/_-", r) {
			return r
		}
		return '_'
	}, fmt.Sprintf("%.*s", maxNoteRunes, strings.Join(parts, ", ")))
	t.choices = append(t.choices, strings.TrimSuffix(t.head+word+"\t"+note, "\t"))
}

// settle takes what is typed, up to the last separator, as given.
func (t *tab) settle(separator string) {
	end := strings.LastIndex(t.typed, separator) + 1
	t.head, t.typed = t.head+t.typed[:end], t.typed[end:]
}

// flag is the value of one that has been typed already, or "".
func (t *tab) flag(name string) string {
	if flag := t.command.Flag(name); flag != nil && flag.Changed {
		return flag.Value.String()
	}
	return ""
}

// offerPages goes through a list until there are enough choices, or the time is up.
func offerPages[T any](t *tab, next func(cursor string) (api.Page[T], error), offer func(T)) {
	for cursor := new(""); cursor != nil && len(t.choices) < maxChoices; {
		page, err := next(*cursor)
		if err != nil {
			return
		}
		for _, item := range page.Items {
			offer(item)
		}
		cursor = page.NextCursor
	}
}

func (a *app) completeWith(complete completer) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(context.Background(), completionPatience)
		defer cancel()
		t := &tab{ctx: ctx, app: a, command: command, args: args, typed: typed, directive: cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder}
		complete(t)
		return t.choices, t.directive
	}
}

func (a *app) addCompletions(command *cobra.Command) {
	path := pathOf(command)
	if completers := argumentCompleters[path]; completers != nil {
		command.ValidArgsFunction = a.completeWith(func(t *tab) {
			last := len(completers) - 1
			if len(t.args) <= last {
				completers[len(t.args)](t)
			} else if strings.Contains(command.Use, "...") {
				completers[last](t)
				t.choices = slices.DeleteFunc(t.choices, func(choice string) bool {
					word, _, _ := strings.Cut(choice, "\t")
					return slices.Contains(t.args[last:], word)
				})
			}
		})
	}
	for _, flags := range []*pflag.FlagSet{command.Flags(), command.PersistentFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) {
			complete := flagCompleters[path+" --"+flag.Name]
			if complete == nil {
				complete = flagCompleters["--"+flag.Name]
			}
			if complete == nil || flag.Value.Type() == "bool" {
				return
			}
			_ = command.RegisterFlagCompletionFunc(flag.Name, a.completeWith(func(t *tab) {
				if flag.Value.Type() == "stringSlice" {
					t.settle(",")
				}
				complete(t)
			}))
		})
	}
}
