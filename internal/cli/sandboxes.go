package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

// createFlags are shared by create and run.
type createFlags struct {
	request                api.CreateSandbox
	env, metadata, volumes []string
	wait                   func() *float64
	settings               func() api.UpdateSandbox
	network                *networkFlags
}

func addCreateFlags(command *cobra.Command) *createFlags {
	flags := command.Flags()
	f := &createFlags{wait: addWaitFlag(command), settings: addSettingFlags(command), network: addNetworkFlags(command)}
	flags.StringVarP(&f.request.Template, "template", "t", "", "NAME, NAME:TAG, NAME@VERSION or a snapshot's id (default base)")
	flags.StringVar(&f.request.Image, "image", "", "an OCI image, in place of a template")
	flags.BoolVar(&f.request.DiskOnly, "disk-only", false, "boot from the snapshot's disk alone")
	flags.StringVar(&f.request.Pool, "pool", "", "take the sandbox from this pool")
	addSizeFlags(command, &f.request.Resources)
	flags.StringVar(&f.request.UserID, "user-id", "", "your application's end user")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "a variable for every command, as NAME=value")
	flags.StringArrayVarP(&f.metadata, "metadata", "m", nil, "a label, as NAME=value")
	flags.StringArrayVarP(&f.volumes, "volume", "v", nil, "a volume to attach, as NAME:PATH")
	return f
}

func (f *createFlags) create(ctx context.Context, client *api.Client) (api.Sandbox, error) {
	var envErr, metadataErr error
	f.request.Env, envErr = pairs("env", f.env)
	f.request.Metadata, metadataErr = pairs("metadata", f.metadata)
	network, networkErr := f.network.network()
	if err := errors.Join(envErr, metadataErr, networkErr); err != nil {
		return api.Sandbox{}, err
	}
	if f.network.given() {
		f.request.Network = &network
	}
	for _, volume := range f.volumes {
		name, path, ok := strings.Cut(volume, ":")
		if !ok {
			return api.Sandbox{}, fmt.Errorf("--volume %q must be NAME:PATH", volume)
		}
		f.request.Volumes = append(f.request.Volumes, api.Mount{Name: name, Path: path})
	}
	r, settings := &f.request, f.settings()
	r.TTLSeconds, r.SnapshotIntervalSeconds = *cmp.Or(settings.TTLSeconds, new(0)), *cmp.Or(settings.SnapshotIntervalSeconds, new(0))
	r.IdleTimeoutSeconds, r.OnExpiry, r.AutoWake, r.WaitSeconds = settings.IdleTimeoutSeconds, settings.OnExpiry, settings.AutoWake, f.wait()

	defer announce("waiting for a sandbox to start")()
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	sandbox, err := client.CreateSandbox(ctx, f.request)
	if err != nil && ctx.Err() != nil {
		err = exitError{code: 128 + int(syscall.SIGINT)}
	}
	return sandbox, err
}

func (a *app) create() *cobra.Command {
	command := &cobra.Command{Use: "create", Short: "Create a sandbox and print its id", Args: cobra.NoArgs}
	flags := addCreateFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		sandbox, err := flags.create(ctx, client)
		if err != nil {
			return err
		}
		return a.print(sandbox, []any{sandbox.ID})
	})
	return command
}

// filterFlags are shared by ls and rm.
type filterFlags struct {
	state, userID string
	metadata      []string
}

func addFilterFlags(command *cobra.Command) *filterFlags {
	f := &filterFlags{}
	command.Flags().StringVar(&f.state, "state", "", "only those in this state")
	command.Flags().StringVar(&f.userID, "user-id", "", "only this end user's")
	command.Flags().StringArrayVarP(&f.metadata, "metadata", "m", nil, "only those with this label, as NAME=value")
	return f
}

func (f *filterFlags) filter() (api.SandboxFilter, error) {
	metadata, err := pairs("metadata", f.metadata)
	return api.SandboxFilter{State: api.State(f.state), UserID: f.userID, Metadata: metadata}, err
}

func (a *app) list() *cobra.Command {
	command := &cobra.Command{Use: "ls", Short: "List sandboxes, newest first", Args: cobra.NoArgs}
	flags := addFilterFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		filter, err := flags.filter()
		if err != nil {
			return err
		}
		all, err := allPages(func(cursor string) (api.Page[api.Sandbox], error) {
			filter.Cursor = cursor
			return client.Sandboxes(ctx, filter)
		})
		if err != nil {
			return err
		}
		rows := [][]any{{"ID", "STATE", "TEMPLATE", "SIZE", "HYPERVISOR", "AGE", "REASON"}}
		for _, s := range all {
			rows = append(rows, []any{s.ID, s.State, cmp.Or(s.Template, s.Image), size(s.Resources), orDash(s.Hypervisor), age(s.CreatedAt), orDash(s.Reason)})
		}
		return a.print(all, rows...)
	})
	return command
}

func (a *app) remove() *cobra.Command {
	command := &cobra.Command{Use: "rm ID...", Short: "Delete sandboxes, by id or by a filter", Args: cobra.ArbitraryArgs}
	flags := addFilterFlags(command)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, ids []string) error {
		filter, err := flags.filter()
		filtered := filter.State != "" || filter.UserID != "" || len(filter.Metadata) > 0
		switch {
		case err != nil:
			return err
		case filtered == (len(ids) > 0):
			return errors.New("give either ids, or any of --state, --user-id and --metadata")
		case filtered:
			deleted, err := client.DeleteSandboxes(ctx, filter)
			if err != nil {
				return err
			}
			return a.print(deleted, []any{fmt.Sprintf("Deleted %d.", len(deleted.IDs))})
		}
		var errs []error
		for _, id := range ids {
			errs = append(errs, client.DeleteSandbox(ctx, id))
		}
		return errors.Join(errs...)
	})
	return command
}
