package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

const maxStdinSecretBytes = 64 << 10

func (a *app) credential() *cobra.Command {
	var owner api.Owner
	command := &cobra.Command{Use: "credential", Short: "Store secrets that sandboxes can use and cannot read"}
	command.PersistentFlags().StringVar((*string)(&owner.Scope), "scope", "", "org for the whole organisation (default the project)")
	command.PersistentFlags().StringVar(&owner.UserID, "user-id", "", "one end user's")
	command.PersistentFlags().StringVar(&owner.Sandbox, "sandbox", "", "one sandbox's")
	command.AddCommand(a.setCredential(&owner), &cobra.Command{
		Use:   "ls",
		Short: "List credentials, without their values",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			all, err := allPages(func(cursor string) (api.Page[api.Credential], error) { return client.Credentials(ctx, owner, cursor) })
			if err != nil {
				return err
			}
			return a.print(all, credentialRows(all...)...)
		}),
	}, &cobra.Command{
		Use:   "rm NAME",
		Short: "Revoke a credential, and close the requests that carry it",
		Args:  cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			return client.DeleteCredential(ctx, owner, args[0])
		}),
	})
	return command
}

func credentialRows(credentials ...api.Credential) [][]any {
	rows := [][]any{{"NAME", "SCOPE", "HOSTS", "PLACEHOLDER", "EXPIRES"}}
	for _, c := range credentials {
		var hosts []string
		for _, binding := range c.Bindings {
			hosts = append(hosts, binding.Host)
		}
		expires := "-"
		if c.ExpiresAt != nil {
			expires = clock(*c.ExpiresAt)
		}
		rows = append(rows, []any{c.Name, strings.TrimSpace(string(c.Scope) + " " + c.UserID + c.Sandbox), strings.Join(hosts, ","), orDash(c.Placeholder), expires})
	}
	return rows
}

// credentialFlags are the terms of `credential set`.
type credentialFlags struct {
	hosts             []string
	form              api.Binding
	file, placeholder string
	reference         api.VaultReference
	limit             api.RateLimit
	window, expiresIn time.Duration
}

func (a *app) setCredential(owner *api.Owner) *cobra.Command {
	f := &credentialFlags{}
	command := &cobra.Command{
		Use:   "set NAME --host HOST",
		Short: "Store a credential, reading its value from standard input",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return explained{errors.New("give the credential's name alone; its value is read from standard input, since a command line is public")}
			}
			return nil
		},
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			terms, err := f.terms()
			set := api.SetCredential{Terms: terms}
			if err == nil && terms.Vault == nil {
				set.Value, err = readSecret()
			}
			if err != nil {
				return err
			}
			stored, err := client.SetCredential(ctx, *owner, args[0], set)
			if err != nil {
				return err
			}
			return a.print(stored, credentialRows(stored)...)
		}),
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.hosts, "host", nil, "a host that gets the secret: NAME or *.NAME, with :PORT unless that is 443")
	flags.StringVar(&f.form.Header, "header", "", `the header to set (default "Authorization: Bearer {secret}")`)
	flags.StringVar(&f.form.Format, "format", "", "the header's or parameter's text, with {secret} where the secret goes")
	flags.StringVar(&f.form.BasicUser, "basic-user", "", "send Basic authentication with this user name, as git needs")
	flags.StringVar(&f.form.Query, "query", "", "send the secret in this query parameter")
	flags.StringSliceVar(&f.form.Methods, "method", nil, "only for this method")
	flags.StringArrayVar(&f.form.Paths, "path", nil, "only for this path, in which * is any text")
	flags.StringVar(&f.file, "bindings", "", "a JSON file with a list of bindings, for hosts that need different forms")
	flags.StringVar(&f.placeholder, "placeholder", "", "NAME or NAME=text: a variable to set in the sandbox, for SDKs that insist on a key")
	flags.DurationVar(&f.expiresIn, "expires-in", 0, "refuse it after this long")
	flags.IntVar(&f.limit.Requests, "rate-limit", 0, "the most requests in a window, from all sandboxes together")
	flags.IntVar(&f.limit.PerSandbox, "sandbox-rate-limit", 0, "the most requests in a window from one sandbox")
	flags.DurationVar(&f.window, "rate-window", 0, "the window of both limits (default 1m)")
	flags.StringVar(&f.reference.Path, "vault-path", "", "use the secret at this Vault path, which an operator has granted, and read no value")
	flags.StringVar(&f.reference.Field, "vault-field", "", "the field of that secret")
	return command
}

func (f *credentialFlags) terms() (terms api.Terms, err error) {
	if f.file != "" {
		if err := strictjson.ReadFile(f.file, &terms.Bindings); err != nil {
			return terms, err
		}
	}
	for _, f.form.Host = range f.hosts {
		terms.Bindings = append(terms.Bindings, f.form)
	}
	switch {
	case len(terms.Bindings) == 0:
		return terms, errors.New("say where the secret may be sent, with --host or --bindings")
	case len(f.hosts) == 0 && !reflect.ValueOf(f.form).IsZero():
		return terms, errors.New("the flags for a form, a method or a path apply to --host; with --bindings, put them in the file")
	case f.window%time.Second != 0:
		return terms, errors.New("--rate-window must be whole seconds")
	}
	if terms.Placeholder = f.placeholder; f.expiresIn != 0 {
		terms.ExpiresAt = new(time.Now().Add(f.expiresIn))
	}
	if f.limit.WindowSeconds = int(f.window.Seconds()); f.limit != (api.RateLimit{}) {
		terms.RateLimit = &f.limit
	}
	if f.reference != (api.VaultReference{}) {
		terms.Vault = &f.reference
	}
	return terms, nil
}

func readSecret() (string, error) {
	var raw []byte
	var err error
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		fmt.Fprint(os.Stderr, "Paste the secret; it is not shown: ")
		raw, err = term.ReadPassword(stdin)
		fmt.Fprintln(os.Stderr)
	} else {
		raw, err = io.ReadAll(io.LimitReader(os.Stdin, maxStdinSecretBytes))
	}
	if err == nil {
		raw, err = strictjson.Text(raw)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("read the secret: %w", err)
	case len(raw) == 0:
		return "", errors.New("standard input is empty; pipe the secret in")
	case !utf8.Valid(raw):
		// JSON would replace the odd bytes, and store a secret that is not the user's.
		return "", errors.New("the secret is not UTF-8 text")
	}
	return string(raw), nil
}
