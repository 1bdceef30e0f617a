package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) port() *cobra.Command {
	command := &cobra.Command{Use: "port", Short: "Give a sandbox's web server a URL, private or public"}
	command.AddCommand(
		a.exposePort(), a.listPorts(), a.listPortTokens(),
		a.mintPortToken("link", "Print a new link that opens an exposed port in a browser", func(token api.PortToken) string { return token.Link }),
		a.mintPortToken("token", "Print a new token for an exposed port's "+api.PortTokenHeader+" header", func(token api.PortToken) string { return token.Token }),
		&cobra.Command{
			Use: "revoke ID PORT TOKEN_ID...", Short: "Revoke tokens and links, and close their connections", Args: cobra.MinimumNArgs(3),
			RunE: a.withPort(func(ctx context.Context, client *api.Client, args []string, port int) (err error) {
				for _, token := range args[2:] {
					err = errors.Join(err, client.RevokePortToken(ctx, args[0], port, token))
				}
				return err
			}),
		},
		&cobra.Command{
			Use: "rm ID PORT", Short: "Take a port's URL away, and revoke its tokens", Args: cobra.ExactArgs(2),
			RunE: a.withPort(func(ctx context.Context, client *api.Client, args []string, port int) error {
				return client.RemovePort(ctx, args[0], port)
			}),
		},
	)
	return command
}

// withPort is for a command whose arguments start with a sandbox and a port.
func (a *app) withPort(run func(ctx context.Context, client *api.Client, args []string, port int) error) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
		port, err := parsePort(args[1])
		if err != nil {
			return err
		}
		return run(ctx, client, args, port)
	})
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("the port %q must be a number from 1 to 65535", text)
	}
	return int(port), nil
}

func addTokenFlags(command *cobra.Command) func() (api.CreatePortToken, error) {
	ttl := addSecondsFlag(command, "ttl", "how long the link or token lasts (default 24h)")
	return func() (create api.CreatePortToken, err error) {
		if seconds := ttl(); seconds != nil {
			if create.TTLSeconds = *seconds; *seconds <= 0 {
				err = errors.New("--ttl must be positive, since every link and token expires")
			}
		}
		return create, err
	}
}

func (a *app) exposePort() *cobra.Command {
	var expose api.ExposePort
	command := &cobra.Command{
		Use: "expose ID PORT", Short: "Expose a port, and print a link to it, or its URL if it is public", Args: cobra.ExactArgs(2),
		Long: "Expose a port, and print a link to it, or its URL if it is public.\n\nFor a port that is exposed already, this replaces all of its settings and keeps its tokens.",
	}
	command.Flags().BoolVar(&expose.Public, "public", false, "let in anyone who has the URL")
	command.Flags().BoolVar(&expose.KeepHost, "keep-host", false, "show the server the URL's own host name, and not localhost")
	command.Flags().StringArrayVar(&expose.FrameAncestors, "frame-ancestor", nil, "an origin that may frame its pages, whatever the server says; no other then can")
	tokenFlags := addTokenFlags(command)
	command.RunE = a.withPort(func(ctx context.Context, client *api.Client, args []string, number int) error {
		create, err := tokenFlags()
		if err != nil {
			return err
		}
		if expose.Public && create.TTLSeconds != 0 {
			return errors.New("a public port does not expire; leave out --public for a link that does")
		}
		var exposed struct {
			api.Port
			Token *api.PortToken `json:"token,omitempty"`
		}
		if exposed.Port, err = client.ExposePort(ctx, args[0], number, expose); err != nil {
			return err
		}
		if expose.Public {
			return a.print(exposed, []any{exposed.URL})
		}
		token, err := client.CreatePortToken(ctx, args[0], number, create)
		if exposed.Token = &token; err != nil {
			return err
		}
		return a.print(exposed, []any{token.Link})
	})
	return command
}

func (a *app) mintPortToken(name, short string, shown func(api.PortToken) string) *cobra.Command {
	command := &cobra.Command{Use: name + " ID PORT", Short: short, Args: cobra.ExactArgs(2)}
	tokenFlags := addTokenFlags(command)
	command.RunE = a.withPort(func(ctx context.Context, client *api.Client, args []string, port int) error {
		create, err := tokenFlags()
		if err != nil {
			return err
		}
		token, err := client.CreatePortToken(ctx, args[0], port, create)
		if err != nil {
			return err
		}
		return a.print(token, []any{shown(token)})
	})
	return command
}

func (a *app) listPorts() *cobra.Command {
	return &cobra.Command{
		Use: "ls ID", Short: "List a sandbox's exposed ports", Args: cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			ports, err := client.Ports(ctx, args[0])
			if err != nil {
				return err
			}
			rows := [][]any{{"PORT", "ACCESS", "URL"}}
			for _, port := range ports {
				rows = append(rows, []any{port.Port, map[bool]string{false: "private", true: "public"}[port.Public], port.URL})
			}
			return a.print(ports, rows...)
		}),
	}
}

func (a *app) listPortTokens() *cobra.Command {
	return &cobra.Command{
		Use: "tokens ID PORT", Short: "List a port's live tokens and links, by id", Args: cobra.ExactArgs(2),
		RunE: a.withPort(func(ctx context.Context, client *api.Client, args []string, port int) error {
			tokens, err := client.PortTokens(ctx, args[0], port)
			if err != nil {
				return err
			}
			rows := [][]any{{"ID", "AGE", "EXPIRES IN"}}
			for _, token := range tokens {
				rows = append(rows, []any{token.ID, age(token.CreatedAt), time.Until(token.ExpiresAt).Round(time.Second)})
			}
			return a.print(tokens, rows...)
		}),
	}
}
