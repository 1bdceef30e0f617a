package cli

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) pause() *cobra.Command {
	return a.lifecycle("pause", "Stop sandboxes where they are; they keep their memory and use no CPU", (*api.Client).PauseSandbox)
}

func (a *app) wake() *cobra.Command {
	return a.lifecycle("wake", "Let paused sandboxes run on", (*api.Client).WakeSandbox)
}

func (a *app) lifecycle(verb, short string, call func(*api.Client, context.Context, string) (api.Sandbox, error)) *cobra.Command {
	return &cobra.Command{
		Use: verb + " ID...", Short: short, Args: cobra.MinimumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, client *api.Client, ids []string) error {
			done, errs := []api.Sandbox{}, []error{}
			for _, id := range ids {
				sandbox, err := call(client, ctx, id)
				if errs = append(errs, err); err == nil {
					done = append(done, sandbox)
				}
			}
			return errors.Join(append(errs, a.print(done))...)
		}),
	}
}

// wholeSeconds rounds up, so that a short time does not become none.
func wholeSeconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

func (a *app) renew() *cobra.Command {
	var ttl time.Duration
	command := a.lifecycle("renew", "Set how much longer sandboxes live", func(client *api.Client, ctx context.Context, id string) (api.Sandbox, error) {
		return client.UpdateSandbox(ctx, id, api.UpdateSandbox{TTLSeconds: new(wholeSeconds(ttl))})
	})
	command.Flags().DurationVar(&ttl, "ttl", 0, "delete them this long from now; 0 is never")
	_ = command.MarkFlagRequired("ttl")
	return command
}
