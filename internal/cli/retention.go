package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
)

const day = 24 * time.Hour

// retentionFlags are shared by `up` and the control plane.
type retentionFlags struct {
	command                           *cobra.Command
	audit, failed, suspended, deleted time.Duration
}

func addRetentionFlags(command *cobra.Command) *retentionFlags {
	f := &retentionFlags{command: command}
	command.Flags().DurationVar(&f.audit, "audit-retention", 90*day, "how long to keep audit events; 0 is for ever")
	command.Flags().DurationVar(&f.failed, "failed-retention", 30*day, "how long to keep a failed sandbox's disk; 0 is for ever")
	command.Flags().DurationVar(&f.suspended, "suspended-retention", 0, "how long to keep a suspended sandbox (default for ever)")
	command.Flags().DurationVar(&f.deleted, "deleted-retention", 0, "how long the store keeps a deleted snapshot, for the sake of the database's backups")
	return f
}

func (f *retentionFlags) check() error {
	if min(f.audit, f.failed, f.suspended, f.deleted) < 0 {
		return errors.New("a retention cannot be negative")
	}
	return nil
}

// given maps each flag that was set to its value.
func (f *retentionFlags) given() map[string]string {
	given := map[string]string{}
	for _, name := range []string{"audit-retention", "failed-retention", "suspended-retention", "deleted-retention"} {
		if flag := f.command.Flag(name); flag.Changed {
			given[name] = flag.Value.String()
		}
	}
	return given
}
