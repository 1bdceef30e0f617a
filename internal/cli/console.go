package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

// signInSeconds is how long a browser has to start, and to read the page that signs it in.
const signInSeconds = "60"

const consoleKeyLife = 12 * time.Hour

func consoleURL(apiURL string) string { return strings.TrimRight(apiURL, "/") + "/" }

func consoleHint(apiURL string) string {
	return "The console is at " + consoleURL(apiURL) + ", and `yurt console` signs you in"
}

func (a *app) console() *cobra.Command {
	command := &cobra.Command{
		Use: "console", Short: "Open the web console, signed in", Args: cobra.NoArgs,
		Long: "Print the web console's address and, if there is a display, open it signed in.\n\nThe browser is the program in BROWSER, or else xdg-open.",
	}
	noOpen := command.Flags().Bool("no-open", false, "open no browser")
	printLink := command.Flags().Bool("link", false, "print only a link that signs in; it holds a key")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		// A wrong address or key is easier to explain here than in a browser.
		caller, err := client.WhoAmI(ctx)
		if err != nil {
			return err
		}
		address := consoleURL(client.URL)
		if *printLink {
			link, err := signInLink(ctx, client, caller.Role)
			if err != nil {
				return err
			}
			return a.print(map[string]string{"url": address, "link": link}, []any{link})
		}
		key := "the YURT_API_KEY that `yurt env` prints"
		if client.Key == os.Getenv("YURT_API_KEY") {
			key = "the key in YURT_API_KEY"
		}
		err = a.print(map[string]string{"url": address}, []any{"The console is at " + address}, []any{"Sign in with " + key + ", or open the link from `yurt console --link`."})
		if err != nil || *noOpen || a.json || os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "" {
			return err
		}
		link, err := signInLink(ctx, client, caller.Role)
		if err != nil {
			return err
		}
		if err := openPrivately(link); err != nil {
			complain(fmt.Errorf("cannot open a browser: %w", err))
		}
		return nil
	})
	return command
}

// signInLink holds a key that expires, if the caller can make one, since a browser's history keeps the link.
func signInLink(ctx context.Context, client *api.Client, role api.Role) (string, error) {
	key := strings.TrimSpace(client.Key)
	if role.AtLeast(api.RoleAdmin) {
		issued, err := client.CreateKey(ctx, api.CreateKey{Name: "console", Role: role, TTLSeconds: int(consoleKeyLife.Seconds())})
		if err != nil {
			return "", err
		}
		key = issued.Secret
	}
	return consoleURL(client.URL) + "#key=" + url.QueryEscape(key), nil
}

// openPrivately gives the browser a file that redirects, since a command line is public.
func openPrivately(link string) error {
	page, err := os.CreateTemp(os.Getenv("XDG_RUNTIME_DIR"), "yurt-console-*.html")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(page, `<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url=%s"><title>Yurt</title><a href="%[1]s">Open the console</a>`, html.EscapeString(link))
	if err = errors.Join(err, page.Close()); err == nil {
		// Nothing says when the browser has read it, and this process should not stay to find out.
		_, err = startDetached("sh", "-c", `sleep "$1"; rm -f -- "$0"`, page.Name(), signInSeconds)
	}
	if err == nil {
		err = browse(page.Name())
	}
	if err != nil {
		_ = os.Remove(page.Name())
	}
	return err
}

// browse waits only for a quick failure, since the program may be the browser itself.
func browse(path string) error {
	program := cmp.Or(os.Getenv("BROWSER"), "xdg-open")
	browser, err := startDetached(program, (&url.URL{Scheme: "file", Path: path}).String())
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- browser.Wait() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
	case <-time.After(patience):
	}
	return nil
}

func startDetached(program string, args ...string) (*exec.Cmd, error) {
	command := exec.Command(program, args...)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command, command.Start()
}
