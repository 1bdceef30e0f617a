package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/stack"
)

func (a *app) up() *cobra.Command {
	var hypervisor, previewURL string
	var interpreter bool
	var retention *retentionFlags
	var egress *egressFlags
	var storage *storageFlags
	var direct *directFlags
	command := &cobra.Command{
		Use:   "up",
		Short: "Start the local stack, and wait until sandboxes are warm",
		Long:  "Start the local stack, and wait until sandboxes are warm.\n\nEach setting is remembered for later runs. An empty value clears an egress or storage setting.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !slices.Contains([]string{"", slot.AutoHypervisor, task.Firecracker, task.QEMU}, hypervisor) {
				return fmt.Errorf("--hypervisor is %q, and must be auto, firecracker or qemu", hypervisor)
			}
			options := stack.Options{Dir: a.dir(), Owner: invoker(), Hypervisor: hypervisor, Egress: egress.apply, Storage: storage.apply, Retention: retention.given(), Progress: os.Stderr}
			options.PreviewURL, options.Direct, options.Interpreter = givenPreviewURL(command), direct.given(), ifGiven(command, "code-interpreter", &interpreter)
			if err := errors.Join(egress.apply(&upstream.Settings{}), retention.check(), checkPreviewURL(previewURL)); err != nil {
				return err
			}
			if err := becomeRoot("to start microVMs"); err != nil {
				return err
			}
			for _, finding := range a.findPrograms(options.Direct.On) {
				if finding.Problem != "" && !finding.Optional {
					return fmt.Errorf("%s: %s; %s", finding.Name, finding.Problem, finding.Fix)
				}
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(command)
			defer stop()
			options.BinDir = filepath.Dir(self)
			local, err := stack.Up(ctx, options)
			if err != nil {
				return err
			}
			access, err := local.Access()
			if err != nil {
				return err
			}
			return a.print(map[string]string{"url": access.URL, "dir": local.Dir}, []any{"Yurt is up at " + access.URL}, []any{consoleHint(access.URL)})
		},
	}
	command.Flags().StringVar(&hypervisor, "hypervisor", "", "auto, firecracker or qemu (default auto)")
	command.Flags().BoolVar(&interpreter, "code-interpreter", true, "keep a sandbox of the code interpreter's template warm")
	direct = addDirectFlags(command)
	egress = addEgressFlags(command)
	storage = addStorageFlags(command)
	retention = addRetentionFlags(command)
	addPreviewFlag(command, &previewURL)
	return command
}

func (a *app) down() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "down",
		Short: "Stop the local stack; its sandboxes are saved, and wake after `yurt up`",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			local, err := stack.Open(a.dir())
			if errors.Is(err, stack.ErrNoStack) {
				fmt.Fprintf(os.Stderr, "There is no stack in %s.\n", a.dir())
				return nil
			} else if err != nil {
				return err
			}
			if err := becomeRoot("to stop microVMs"); err != nil {
				return err
			}
			return local.Down(command.Context(), force, os.Stderr)
		},
	}
	command.Flags().BoolVar(&force, "force", false, "end the VMs even if none can be saved")
	return command
}

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the local stack's processes and pools; exit with 1 if it is unwell",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			local, err := stack.Open(a.dir())
			if err != nil {
				return err
			}
			status := local.Status(command.Context())
			rows := [][]any{{"PROCESS", "STATE", "PID", "RESTARTS", "METRICS"}}
			for _, process := range status.Processes {
				state := map[bool]string{true: "running", false: "stopped"}[process.Running]
				rows = append(rows, []any{process.Name, state, orDash(process.PID), process.Restarts, orDash(process.Metrics)})
			}
			if len(status.Pools) > 0 {
				rows = slices.Concat(rows, [][]any{{}}, poolRows(status.Pools), [][]any{{}, {status.Driver + "."}, {"The API is at " + status.URL}, {consoleHint(status.URL)}})
			}
			if err := a.print(status, rows...); err != nil || len(status.Problems) == 0 {
				return err
			}
			return errors.New(strings.Join(status.Problems, "\nyurt: "))
		},
	}
}

func (a *app) env() *cobra.Command {
	return &cobra.Command{
		Use:   "env",
		Short: "Print the local stack's addresses and tokens as shell exports",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			local, err := stack.Open(a.dir())
			if err != nil {
				return err
			}
			access, err := local.Access()
			if err != nil {
				return err
			}
			// Every value is generated, and none has a character that a shell treats specially.
			var rows [][]any
			for field, value := range reflect.ValueOf(access).Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !value.IsZero() {
					rows = append(rows, []any{fmt.Sprintf("export %s=%s", name, value)})
				}
			}
			return a.print(access, rows...)
		},
	}
}

func (a *app) supervise() *cobra.Command {
	return &cobra.Command{
		Use:    "supervise",
		Short:  "Keep the local stack's services running; `yurt up` starts this",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			local, err := stack.Open(a.dir())
			if err != nil {
				return err
			}
			return local.Supervise(command.Context(), slog.New(slog.NewJSONHandler(os.Stderr, nil)))
		},
	}
}
