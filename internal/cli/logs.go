package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/logs"
	"github.com/yurt-sandbox/yurt/internal/stack"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

// loggingServices are those of both modes, since a stack keeps the logs of the one that it has left.
var loggingServices = []string{
	stack.Control, stack.Gateway, stack.Host, stack.Driver, stack.Supervisor, stack.Postgres, stack.Vault, stack.Consul, stack.NomadServer, stack.NomadClient,
}

// driverInNomadsLog starts the lines that Nomad passes on from the driver.
const driverInNomadsLog = "client.driver_mgr.nomad-driver-yurt: "

func (a *app) logs() *cobra.Command {
	command := &cobra.Command{
		Use: "logs [SERVICE...]", Short: "Show the local stack's logs, merged by time", Args: cobra.ArbitraryArgs,
		Long: "Show the local stack's logs, merged by time. The stack need not be up.\n\nThe services are " + strings.Join(loggingServices, ", ") + ".",
	}
	var filter logs.Filter
	flags := command.Flags()
	follow := flags.BoolP("follow", "f", false, "go on as they grow, until interrupted")
	count := flags.IntP("lines", "n", 100, "how many of the latest entries; -1 is all, and the default with --since")
	level := flags.String("level", "debug", "leave out entries below this: debug, info, warn or error")
	request, sandbox := flags.String("request-id", "", "only entries that name this request"), flags.String("sandbox", "", "only entries that name this sandbox")
	addTimeFlag(command, &filter.Since, "since", "only entries from then on")
	command.RunE = func(_ *cobra.Command, services []string) error {
		if filter.Level.UnmarshalText([]byte(*level)) != nil {
			return fmt.Errorf("--level is %q, and must be debug, info, warn or error", *level)
		}
		for _, service := range services {
			if !slices.Contains(loggingServices, service) {
				return fmt.Errorf("there is no service %q; there are %s. For a sandbox, use --sandbox ID", service, strings.Join(loggingServices, ", "))
			}
		}
		if flags.Changed("since") && !flags.Changed("lines") {
			*count = -1
		}
		filter.Services, filter.Mentions = services, slices.DeleteFunc([]string{*request, *sandbox}, func(id string) bool { return id == "" })
		local, err := stack.Open(a.dir())
		if err != nil {
			return err
		}
		reader := logs.NewReader(logSources(local), filter)
		entries, err := reader.Last(*count)
		if err == nil {
			err = a.printEntries(entries)
		}
		switch {
		case err == nil && *follow:
			// A signal is left to end it, even while it waits for a full pipe.
			err = reader.Follow(command.Context(), a.printEntries)
		case err == nil && len(entries) == 0 && *count != 0:
			fmt.Fprintln(os.Stderr, "yurt: no entry matches")
		}
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; the logs are for root, and for the user who ran `yurt up`", err)
		}
		return err
	}
	return command
}

func logSources(local *stack.Stack) (sources []logs.Source) {
	dirs := supervisor.Dirs{Logs: filepath.Join(local.Dir, "logs")}
	for _, service := range loggingServices {
		source := logs.Source{Service: service, Path: dirs.LogPath(service)}
		if service == stack.NomadClient {
			source.Hosted = map[string]string{driverInNomadsLog: stack.Driver}
		}
		sources = append(sources, source)
	}
	return sources
}

func (a *app) printEntries(entries []logs.Entry) error {
	out := bufio.NewWriter(os.Stdout)
	for _, entry := range entries {
		if !a.json {
			fmt.Fprintln(out, entry)
		} else if err := printJSON(out, entry, ""); err != nil {
			return err
		}
	}
	return out.Flush()
}
