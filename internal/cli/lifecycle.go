package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

// lifecycle makes a command that does one thing to each of some sandboxes.
func (a *app) lifecycle(verb, short string, call func(*api.Client, context.Context, string) (api.Sandbox, error)) *cobra.Command {
	return &cobra.Command{
		Use: verb + " ID...", Short: short, Args: cobra.MinimumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, ids []string) error {
			done, errs := []api.Sandbox{}, []error{}
			for _, id := range ids {
				answered := announce("waiting for %s to %s", id, verb)
				sandbox, err := call(client, ctx, id)
				answered()
				if errs = append(errs, err); err == nil {
					done = append(done, sandbox)
				}
			}
			return errors.Join(append(errs, a.print(done))...)
		}),
	}
}

// addSettingFlags is for what both a create and an update can set.
func addSettingFlags(command *cobra.Command) func() api.UpdateSandbox {
	ttl := addSecondsFlag(command, "ttl", "it expires this long from now, unless renewed; 0 is never")
	idle := addSecondsFlag(command, "idle-timeout", "suspend it after this long with nothing to do; 0 is never (default 6h)")
	interval := addSecondsFlag(command, "snapshot-interval", "take a snapshot this often; 0 is never")
	expiry := command.Flags().String("on-expiry", "", "delete, delete_awake, suspend or suspend_disk (default delete)")
	autoWake := command.Flags().Bool("auto-wake", true, "let a command wake it from a pause or a suspend")
	return func() api.UpdateSandbox {
		return api.UpdateSandbox{
			TTLSeconds: ttl(), IdleTimeoutSeconds: idle(), SnapshotIntervalSeconds: interval(), OnExpiry: api.Expiry(*expiry), AutoWake: ifGiven(command, "auto-wake", autoWake),
		}
	}
}

func (a *app) pause() *cobra.Command {
	return a.lifecycle("pause", "Stop sandboxes where they are; they keep their memory and use no CPU", (*api.Client).PauseSandbox)
}

func (a *app) suspend() *cobra.Command {
	var suspend api.Suspend
	command := a.lifecycle("suspend", "Store sandboxes with their memory, and free their slots", func(client *api.Client, ctx context.Context, id string) (api.Sandbox, error) {
		return client.SuspendSandbox(ctx, id, suspend)
	})
	command.Flags().BoolVar(&suspend.DiskOnly, "disk-only", false, "end their processes and keep only their files")
	return command
}

func (a *app) wake() *cobra.Command {
	var wake api.Wake
	var wait func() *float64
	command := a.lifecycle("wake", "Make paused, suspended or failed sandboxes run", func(client *api.Client, ctx context.Context, id string) (api.Sandbox, error) {
		before, _ := client.Sandbox(ctx, id)
		wake.WaitSeconds = wait()
		sandbox, err := client.WakeSandbox(ctx, id, wake)
		if err == nil && !before.State.HasVM() && sandbox.WokeFrom != api.FromMemory {
			fmt.Fprintf(os.Stderr, "yurt: %s: %s\n", id, sandbox.Reason)
		}
		return sandbox, err
	})
	command.Flags().BoolVar(&wake.DiskOnly, "disk-only", false, "boot from the disk alone, as when the memory cannot be restored")
	wait = addWaitFlag(command)
	return command
}

func (a *app) reboot() *cobra.Command {
	var reboot api.Reboot
	var wait func() *float64
	command := a.lifecycle("reboot", "Boot sandboxes from their disks, perhaps in another size", func(client *api.Client, ctx context.Context, id string) (api.Sandbox, error) {
		reboot.WaitSeconds = wait()
		return client.RebootSandbox(ctx, id, reboot)
	})
	addSizeFlags(command, &reboot.Resources)
	wait = addWaitFlag(command)
	return command
}

func (a *app) update() *cobra.Command {
	var settings func() api.UpdateSandbox
	command := a.lifecycle("update", "Renew sandboxes' time to live, or change their settings", func(client *api.Client, ctx context.Context, id string) (api.Sandbox, error) {
		return client.UpdateSandbox(ctx, id, settings())
	})
	command.Aliases = []string{"renew"}
	settings = addSettingFlags(command)
	command.MarkFlagsOneRequired("ttl", "idle-timeout", "snapshot-interval", "on-expiry", "auto-wake")
	return command
}
