package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

func (a *app) usage() *cobra.Command {
	return &cobra.Command{
		Use: "usage ID", Short: "Show a sandbox's use of CPU, memory and disk, without waking it", Args: cobra.ExactArgs(1),
		Long: "Show a sandbox's use of CPU, memory and disk, without waking it.\n\nFor a tenant's over time, see `yurt project usage` and `yurt org usage`.",
		RunE: a.withClient(func(ctx context.Context, client *api.Client, args []string) error {
			usage, err := client.SandboxUsage(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(usage, sandboxUsageRows(usage)...)
		}),
	}
}

func sandboxUsageRows(usage api.SandboxUsage) [][]any {
	host, guest := usage.Host, usage.Guest
	if host == nil {
		return [][]any{{fmt.Sprintf("It is %s, and has no VM to measure.", usage.State)}}
	}
	rows := [][]any{
		{"", "SIZE", "THE HOST MEASURES"},
		{"CPU", fmt.Sprintf("%d vCPU", usage.Resources.VCPUs), fmt.Sprintf("%.1f%%, %.1f s in all", host.CPUPercent, host.CPUSeconds)},
		{"Memory", fmt.Sprintf("%d MiB", usage.Resources.MemoryMB), fmt.Sprintf("%d MiB", host.MemoryBytes>>20)},
		{"Disk", fmt.Sprintf("%d MiB", usage.Resources.DiskMB), fmt.Sprintf("%d MiB", host.DiskBytes>>20)},
	}
	if guest != nil {
		for i, cell := range []string{
			"THE GUEST SAYS",
			fmt.Sprintf("%d of %d tasks", guest.Tasks, guest.TaskLimit),
			fmt.Sprintf("%d of %d MiB, %d killed for want of it", guest.MemoryBytes>>20, guest.MemoryLimitBytes>>20, guest.OOMKills),
			fmt.Sprintf("%d of %d MiB", guest.DiskBytes>>20, guest.DiskLimitBytes>>20),
		} {
			rows[i] = append(rows[i], cell)
		}
	}
	if host.VolumeBytes > 0 {
		rows = append(rows, []any{"Volumes", "-", fmt.Sprintf("%d MiB", host.VolumeBytes>>20)})
	}
	return rows
}
