package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/stack"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

type check struct {
	Name string `json:"name"`
	// Result is "ok", "note" for what Yurt can do without, or "problem".
	Result string `json:"result"`
	Detail string `json:"detail"`
}

func verdict(name string, ok bool, good, otherwise, bad string) check {
	if ok {
		return check{name, "ok", good}
	}
	return check{name, otherwise, bad}
}

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Name whatever the local stack is missing, and how to fix it",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			checks := slices.Concat(checkPrograms(a.findPrograms(nil)), checkMachine(a.dir()), checkStack(command.Context(), a.dir()))
			var rows [][]any
			for _, c := range checks {
				rows = append(rows, []any{c.Result, c.Name, c.Detail})
			}
			if err := a.print(checks, rows...); err != nil || !slices.ContainsFunc(checks, func(c check) bool { return c.Result == "problem" }) {
				return err
			}
			return exitError{code: 1}
		},
	}
}

func checkPrograms(findings []setup.Finding) (checks []check) {
	for _, finding := range findings {
		severity := "problem"
		if finding.Optional {
			severity = "note"
		}
		checks = append(checks, verdict(finding.Name, finding.Problem == "", finding.Path, severity, finding.Problem+"; "+finding.Fix))
	}
	self, _ := os.Executable()
	for _, name := range []string{"nomad-driver-yurt", "yurt-guest"} {
		path := filepath.Join(filepath.Dir(self), name)
		checks = append(checks, verdict(name, exists(path), path, "problem", "not beside "+self+"; "+hostfiles.MissingProgramFix))
	}
	return checks
}

func checkMachine(dir string) []check {
	for dir, _ = filepath.Abs(dir); !exists(dir); {
		dir = filepath.Dir(dir)
	}
	free, _ := disk.FreeMB(dir)
	room := fmt.Sprintf("%d MiB free in %s", free, dir)
	return []check{
		verdict("architecture", runtime.GOARCH == "amd64", "x86-64", "problem", runtime.GOARCH+"; Yurt needs an x86-64 machine"),
		verdict("kvm", vmm.HardwareVirtualisation() && exists("/dev/kvm"), "/dev/kvm", "note",
			"unavailable, so sandboxes are emulated; turn on virtualisation in the firmware, or nested virtualisation for this VM"),
		verdict("tun", exists("/dev/net/tun"), "/dev/net/tun", "problem", "/dev/net/tun is missing; run `sudo modprobe tun`"),
		verdict("cgroups", cgroup.Available(), fmt.Sprintf("v%d", cgroup.Version()), "problem",
			"the cpu, memory and pids controllers are not all mounted under /sys/fs/cgroup; enable them on the kernel's command line"),
		verdict("disk", free >= volume.MinimumMB, room, "problem", fmt.Sprintf("%s; free %d MiB, or pick another --state-dir", room, volume.MinimumMB)),
	}
}

func checkStack(ctx context.Context, dir string) []check {
	local, err := stack.Open(dir)
	if errors.Is(err, stack.ErrNoStack) || err == nil && !local.Running() {
		return []check{{"stack", "note", "not running; start it with `yurt up`"}}
	} else if err != nil {
		return []check{{"stack", "problem", err.Error()}}
	}
	status := local.Status(ctx)
	return []check{verdict("stack", len(status.Problems) == 0, status.Driver, "problem", strings.Join(status.Problems, "; "))}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
