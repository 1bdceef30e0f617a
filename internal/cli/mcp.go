package cli

import (
	"log/slog"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/mcptools"
)

func (a *app) mcp() *cobra.Command {
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Give a model sandboxes, as an MCP server on standard input and output",
		Long: "Give a model sandboxes, as an MCP server on standard input and output.\n\n" +
			"The flags are its policy, which no tool can widen. With a sandbox's token as\nYURT_API_KEY, it works in that sandbox alone.",
		Args: cobra.NoArgs,
	}
	config := mcptools.Config{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	network := addNetworkFlags(command)
	config.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		ctx, stop := untilInterrupted(command)
		defer stop()
		if err := refuseBlank(command, "name", "user-id", "vcpus", "memory-mb", "disk-mb"); err != nil {
			return err
		}
		if config.Network, err = network.network(); err != nil {
			return err
		}
		if config.Client, err = a.client(command); err != nil {
			return err
		}
		if config.Key, err = config.Client.WhoAmI(ctx); err != nil {
			return err
		}
		server, err := mcptools.New(ctx, config)
		if err != nil {
			return err
		}
		if err := server.Run(ctx, &mcp.StdioTransport{}); ctx.Err() == nil {
			return err
		}
		return nil
	}
	return command
}
