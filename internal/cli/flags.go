package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api"
)

// refuseBlank refuses flags that were given as empty or zero. That is usually an unset
// shell variable, and would be taken to mean no limit or the widest scope.
func refuseBlank(command *cobra.Command, names ...string) error {
	for _, name := range names {
		blank := map[string]string{"stringSlice": "[]", "stringArray": "[]", "int": "0", "duration": "0s"}
		if flag := command.Flag(name); flag != nil && flag.Changed && flag.Value.String() == blank[flag.Value.Type()] {
			return fmt.Errorf("--%s is empty or zero; give it a value, or leave it out", name)
		}
	}
	return nil
}

// pairs reads repeated NAME=value flags. Commas in a value are just commas.
func pairs(flag string, entries []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, fmt.Errorf("--%s %q must be NAME=value", flag, entry)
		}
		parsed[name] = value
	}
	return parsed, nil
}

// addWaitFlag returns the request's wait_seconds, once the flags are parsed.
func addWaitFlag(command *cobra.Command) func() *float64 {
	wait := command.Flags().Duration("wait", 0, "how long to wait when no slot is ready")
	return func() *float64 { return ifGiven(command, "wait", new(wait.Seconds())) }
}

// addSecondsFlag returns nil unless the flag was given. It rounds up, so that a short time does not become none.
func addSecondsFlag(command *cobra.Command, name, usage string) func() *int {
	given := command.Flags().Duration(name, 0, usage)
	return func() *int {
		return ifGiven(command, name, new(int(math.Copysign(math.Ceil(math.Abs(given.Seconds())), given.Seconds()))))
	}
}

func addSizeFlags(command *cobra.Command, size *api.Resources) {
	command.Flags().IntVar(&size.VCPUs, "vcpus", 0, "virtual CPUs")
	command.Flags().IntVar(&size.MemoryMB, "memory-mb", 0, "memory in MiB")
	command.Flags().IntVar(&size.DiskMB, "disk-mb", 0, "disk in MiB")
}

// optional is an argument that may be left out.
func optional(args []string) string { return append(args, "")[0] }

// ifGiven is nil for a flag that was left out.
func ifGiven[T any](command *cobra.Command, name string, value *T) *T {
	if !command.Flags().Changed(name) {
		return nil
	}
	return value
}

// timeFlag is an instant, or how long ago that was.
type timeFlag struct {
	into *time.Time
	zone *time.Location
}

const timeForms = ", as in 15m, 7d, 2026-03-01 or '2026-03-01 14:30'"

func addTimeFlag(command *cobra.Command, into *time.Time, name, usage string) {
	command.Flags().Var(timeFlag{into, time.Local}, name, usage+timeForms)
}

func (timeFlag) Type() string { return "time" }

func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) error {
	ago, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		ago = time.Duration(days) * day
	}
	if err == nil && ago >= 0 {
		*f.into = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, f.zone); err == nil {
			*f.into = at
			return nil
		}
	}
	return errors.New("give how long ago, such as 15m or 7d, or a time, such as 2026-03-01, '2026-03-01 14:30' or 2026-03-01T14:30:00Z")
}
