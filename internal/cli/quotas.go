package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

var quotaFlags = []struct {
	name, usage string
	of          func(*api.Quota) **int64
}{
	{"sandboxes", "how many may exist, suspended ones included", func(q *api.Quota) **int64 { return &q.Sandboxes }},
	{"running-sandboxes", "how many may have a VM at once", func(q *api.Quota) **int64 { return &q.RunningSandboxes }},
	{"memory-mb", "the MiB of memory of those together", func(q *api.Quota) **int64 { return &q.MemoryMB }},
	{"stored-bytes", "the size of snapshots, suspended sandboxes and volumes, such as 50GiB", func(q *api.Quota) **int64 { return &q.StoredBytes }},
	{"requests-per-minute", "calls to the API", func(q *api.Quota) **int64 { return &q.RequestsPerMinute }},
}

// limitFlag is a number, or "unlimited" for nil.
type limitFlag struct {
	into  **int64
	bytes bool
}

func (limitFlag) Type() string { return "limit" }

func (limitFlag) String() string { return "" }

func (f limitFlag) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 64)
	if f.bytes {
		n, err = humanize.ParseBytes(text)
	}
	switch {
	case text == "unlimited":
		*f.into = nil
	case err != nil || n > math.MaxInt64:
		return errors.New(`give a number that is not negative, or "unlimited"`)
	default:
		*f.into = new(int64(n))
	}
	return nil
}

// addQuotaFlags returns what changes the limits that were given, and leaves the rest.
func addQuotaFlags(command *cobra.Command) func(api.Quota) api.Quota {
	var given api.Quota
	for _, flag := range quotaFlags {
		command.Flags().Var(limitFlag{flag.of(&given), flag.name == "stored-bytes"}, flag.name, flag.usage)
	}
	return func(quota api.Quota) api.Quota {
		for _, flag := range quotaFlags {
			if command.Flags().Changed(flag.name) {
				*flag.of(&quota) = *flag.of(&given)
			}
		}
		return quota
	}
}

func (a *app) quota() *cobra.Command {
	command := &cobra.Command{Use: "quota", Short: "Show usage against quotas, and change them"}
	command.AddCommand(a.setQuota(), &cobra.Command{
		Use: "show", Short: "Show what the key's project and organisation use, and may use", Args: cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
			standing, err := client.Usage(ctx)
			if err != nil {
				return err
			}
			return a.print(standing, usageRows([]api.Organisation{standing.Organisation}, standing.Project)...)
		}),
	})
	return command
}

func (a *app) setQuota() *cobra.Command {
	command := &cobra.Command{
		Use: "set", Short: `Change some limits of a --project, or else of an --org; "unlimited" removes one`, Args: cobra.NoArgs,
	}
	organisation, changed := addOrganisationFlag(command), addQuotaFlags(command)
	name := command.Flags().String("project", "", "the project, for an admin key; without it, the organisation's quota changes, for an operator key")
	var limits []string
	for _, flag := range quotaFlags {
		limits = append(limits, flag.name)
	}
	command.MarkFlagsOneRequired("org", "project")
	command.MarkFlagsOneRequired(limits...)
	command.RunE = a.withClient(func(ctx context.Context, client *api.Client, _ []string) error {
		within, err := organisation(ctx, client)
		if err != nil {
			return err
		}
		if *name == "" {
			found, err := client.Organisation(ctx, within)
			if err == nil {
				found, err = client.SetOrganisationQuota(ctx, within, changed(found.Quota))
			}
			if err != nil {
				return err
			}
			return a.print(found, usageRows([]api.Organisation{found})...)
		}
		found, err := client.Project(ctx, within, *name)
		if err == nil {
			found, err = client.SetProjectQuota(ctx, within, *name, changed(found.Quota))
		}
		if err != nil {
			return err
		}
		return a.print(found, usageRows(nil, found)...)
	})
	return command
}

func usageRows(organisations []api.Organisation, projects ...api.Project) [][]any {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	of := func(used int64, limit *int64, format func(int64) string) string {
		if limit == nil {
			return format(used)
		}
		return fmt.Sprint(format(used), " of ", format(*limit))
	}
	row := func(name string, used api.Usage, quota api.Quota) []any {
		rate := "unlimited"
		if quota.RequestsPerMinute != nil {
			rate = number(*quota.RequestsPerMinute)
		}
		return []any{
			name, of(used.Sandboxes, quota.Sandboxes, number), of(used.RunningSandboxes, quota.RunningSandboxes, number),
			of(used.MemoryMB, quota.MemoryMB, number), of(used.StoredBytes, quota.StoredBytes, byteSize), rate,
		}
	}
	rows := [][]any{{"NAME", "SANDBOXES", "RUNNING", "MEMORY (MiB)", "STORED", "REQUESTS A MINUTE"}}
	for _, o := range organisations {
		rows = append(rows, row(o.Name, o.Usage, o.Quota))
	}
	for _, p := range projects {
		rows = append(rows, row(p.Organisation+"/"+p.Name, p.Usage, p.Quota))
	}
	return rows
}
