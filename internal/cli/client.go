package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/stack"
)

func (a *app) dir() string { return cmp.Or(a.stateDir, stack.DefaultDir) }

// client uses YURT_URL when that is set, and the local stack otherwise. The
// --state-dir flag is the more deliberate choice, so it wins.
func (a *app) client(command *cobra.Command) (*api.Client, error) {
	url, key := os.Getenv("YURT_URL"), os.Getenv("YURT_API_KEY")
	if command.Flags().Changed("state-dir") {
		url, key = "", ""
	}
	local, err := stack.Open(a.dir())
	if url != "" && key == "" {
		return nil, errors.New("YURT_URL is set, so YURT_API_KEY must be too")
	}
	// The exports of `yurt env` outlast `yurt down`, and a call would then spend its patience in silence.
	if err == nil && !local.Running() && (url == "" || url == localURL(local)) {
		return nil, fmt.Errorf("the stack in %s is down; run `yurt up`", local.Dir)
	}
	if url != "" {
		return &api.Client{URL: url, Key: key}, nil
	} else if err != nil {
		return nil, err
	}
	access, err := local.Access()
	access.APIKey = cmp.Or(key, access.APIKey)
	return access.Client(), err
}

// localURL is "" for another user's stack.
func localURL(local *stack.Stack) string {
	access, _ := local.Access()
	return access.URL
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

// withClientOrStore is for what must also work before there is any key.
func (a *app) withClientOrStore(
	throughAPI func(context.Context, *api.Client, []string) error, inDatabase func(context.Context, *store.Store, []string) error,
) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if os.Getenv("YURT_DATABASE_URL") == "" && os.Getenv("YURT_URL")+os.Getenv("YURT_API_KEY") != "" && !command.Flags().Changed("state-dir") {
			return a.withClient(throughAPI)(command, args)
		}
		return a.withStore(inDatabase)(command, args)
	}
}

// operator names whoever runs a command that goes round the API, for the audit log.
func operator() string {
	name := strconv.Itoa(cmp.Or(invoker(), os.Getuid()))
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	return "operator:" + name
}

func (a *app) withStore(run func(context.Context, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		url := os.Getenv("YURT_DATABASE_URL")
		if url == "" {
			local, err := stack.Open(a.dir())
			if err == nil {
				err = becomeRoot("to reach the stack's database")
			}
			if err == nil {
				url, err = local.DatabaseURL()
			}
			if err != nil {
				return err
			}
		}
		records, err := store.Open(command.Context(), url)
		if err != nil {
			return err
		}
		defer records.Close()
		return run(command.Context(), records, args)
	}
}

// maxPage is the most items that the API puts in a page.
const maxPage = 1000

func allPages[T any](next func(cursor string) (api.Page[T], error)) ([]T, error) {
	all := []T{}
	for cursor := new(""); cursor != nil; {
		page, err := next(*cursor)
		if err != nil {
			return nil, err
		}
		all, cursor = append(all, page.Items...), page.NextCursor
	}
	return all, nil
}

// removeEach carries on past a failure, and reports them all.
func (a *app) removeEach(what, short string, remove func(*api.Client, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: "rm " + what + "...", Short: short, Args: cobra.MinimumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, names []string) (err error) {
			for _, name := range names {
				err = errors.Join(err, remove(client, ctx, name))
			}
			return err
		}),
	}
}
