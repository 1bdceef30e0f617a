package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) events() *cobra.Command {
	command := &cobra.Command{
		Use: "events", Short: "Print the project's changes of state as they happen, until interrupted", Args: cobra.NoArgs,
	}
	var filter api.EventFilter
	command.Flags().StringVar(&filter.Sandbox, "sandbox", "", "only this sandbox's")
	command.Flags().StringVar(&filter.UserID, "user-id", "", "only this end user's")
	command.Flags().StringVar(&filter.After, "after", "", "go on after the event with this id, which --json prints")
	addTimeFlag(command, &filter.Since, "since", "start with those from then on")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		if err := refuseBlank(command, "after"); err != nil {
			return err
		}
		last, err := client.FollowEvents(ctx, filter, api.Listener{
			Started: func(string) error { fmt.Fprintln(os.Stderr, "yurt: following events"); return nil },
			Event: func(event api.LifecycleEvent) error {
				return a.printLine(struct {
					ID string `json:"id"`
					api.LifecycleEvent
				}{event.ID, event}, clock(event.At), event.Sandbox, fmt.Sprintf("%-10s", event.State), event.Reason)
			},
			Gap: func(gap api.EventsGap) error {
				complain(fmt.Errorf("some events may have been missed (%s); `yurt ls` has each sandbox's state", gap.Reason))
				return nil
			},
		})
		if last != filter.After {
			err = fmt.Errorf("%w; --after %s goes on from here", err, last)
		}
		return err
	})
	return command
}
