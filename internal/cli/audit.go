package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) audit() *cobra.Command {
	var filter api.AuditFilter
	var limit int
	command := &cobra.Command{
		Use:   "audit",
		Short: "Show the latest injections, refusals and changes",
		Args:  cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&filter.Sandbox, "sandbox", "", "only this sandbox's")
	flags.StringVar(&filter.UserID, "user-id", "", "only this end user's")
	flags.StringVar(&filter.Credential, "credential", "", "only those about this credential")
	flags.StringVar(&filter.Host, "host", "", "only those for this host")
	flags.StringVar(&filter.Actor, "actor", "", "only the changes made by this key's id")
	flags.StringVar((*string)(&filter.Verdict), "verdict", "", "injected, denied, rate_limited, unavailable or changed")
	flags.StringVar(&filter.Organisation, "org", "", "the organisation of --project, for an operator key")
	flags.StringVar(&filter.Project, "project", "", "another project's, for an admin key")
	addTimeFlag(command, &filter.Since, "since", "only those from then on")
	flags.IntVarP(&limit, "limit", "n", 100, "how many to show; 0 is all")
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		events, cursor := []api.AuditEvent{}, new("")
		for cursor != nil && (limit <= 0 || len(events) < limit) {
			if filter.Cursor, filter.Limit = *cursor, maxPage; limit > 0 {
				filter.Limit = min(maxPage, limit-len(events))
			}
			page, err := client.Audit(ctx, filter)
			if err != nil {
				return err
			}
			events, cursor = append(events, page.Items...), page.NextCursor
		}
		if cursor != nil {
			fmt.Fprintln(os.Stderr, "yurt: there are older events; raise --limit to see them")
		}
		slices.Reverse(events)
		rows := [][]any{{"TIME", "VERDICT", "SANDBOX", "CREDENTIAL", "WHAT", "WHY OR WHO"}}
		for _, e := range events {
			rows = append(rows, []any{clock(e.At), e.Verdict, orDash(e.Sandbox), orDash(e.Credential), subject(e), e.Rule + e.Actor})
		}
		return a.print(events, rows...)
	})
	return command
}

func subject(e api.AuditEvent) string {
	switch {
	case e.Action != "":
		return fmt.Sprintf("%s %.60s", e.Action, e.Detail)
	case e.Count > 0:
		return fmt.Sprint(e.Count, " more")
	}
	host := e.Host
	if e.Port != 0 && e.Port != map[string]int{"http": 80, "https": 443}[e.Protocol] {
		host = fmt.Sprintf("%s:%d", host, e.Port)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s://%s%.60s", e.Method, e.Protocol, host, e.Path))
}
