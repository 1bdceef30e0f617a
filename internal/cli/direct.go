package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/stack"
)

// directFlags are those of `up` that choose direct mode and set it up.
type directFlags struct {
	command *cobra.Command
	on      bool
	limitMB int
	options stack.DirectOptions
}

func addDirectFlags(up *cobra.Command) *directFlags {
	f := &directFlags{command: up}
	up.Flags().BoolVar(&f.on, "direct", false, "run without Nomad and Consul, and admit sandboxes until memory is full")
	up.Flags().IntVar(&f.limitMB, "memory-limit-mb", 0, fmt.Sprintf("with --direct, the memory for all sandboxes (default the machine's less %d)", stack.ReserveMB))
	up.Flags().StringArrayVar(&f.options.SetPools, "pool", nil, "with --direct, add or change a pool: NAME, then any of ,template= ,warm= ,warm_max= ,vcpus= ,memory_mb= ,disk_mb=")
	up.Flags().StringArrayVar(&f.options.RemovePools, "remove-pool", nil, "with --direct, remove a pool and leave its sandboxes")
	return f
}

func (f *directFlags) given() stack.DirectOptions {
	options := f.options
	options.On, options.MemoryLimitMB = ifGiven(f.command, "direct", &f.on), ifGiven(f.command, "memory-limit-mb", &f.limitMB)
	return options
}

// findPrograms looks for what the stack needs in the mode that is asked for, or else in its last.
func (a *app) findPrograms(direct *bool) []setup.Finding {
	if direct == nil {
		local, err := stack.Open(a.dir())
		direct = new(err == nil && local.Direct)
	}
	if *direct {
		return setup.Check(setup.Direct)
	}
	return setup.Check(setup.Run)
}
