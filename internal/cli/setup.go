package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/internal/setup"
)

func (a *app) setup() *cobra.Command {
	var purpose string
	command := &cobra.Command{
		Use:   "setup",
		Short: "Install the programs that the local stack needs, and build the guest's images",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			wanted, ok := map[string]setup.Purpose{"direct": setup.Direct, "run": setup.Run, "bench": setup.Bench, "test": setup.Test, "soak": setup.Test, "fleet": setup.Fleet}[purpose]
			if !ok {
				return fmt.Errorf("--for is %q, and must be run, direct, bench, test, soak or fleet", purpose)
			}
			ctx, stop := untilInterrupted(command)
			defer stop()
			missing := slices.DeleteFunc(map[string][]image.Fixture{"test": {image.Toolbox}, "soak": {image.FullToolbox, image.Docker, image.Browser}}[purpose], image.Fixture.Cached)
			if !setup.Pending(wanted) && image.Cached() && len(missing) == 0 {
				return nil
			}
			if err := becomeRoot("to install programs and build the guest's images"); err != nil {
				return err
			}
			if err := setup.Install(ctx, wanted, os.Stderr); err != nil {
				return err
			}
			if _, err := image.LoadKernel(ctx, os.Stderr); err != nil {
				return err
			}
			// The base image is built on the way.
			_, err := image.LoadInterpreter(ctx, os.Stderr)
			for _, fixture := range missing {
				if err == nil {
					_, err = fixture.Load(ctx, os.Stderr)
				}
			}
			return err
		},
	}
	command.Flags().StringVar(&purpose, "for", "run", "run, direct for no Nomad and Consul, or bench, test, soak or fleet for their tools as well")
	return command
}
