package cli

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/duplex"
)

// forwarding is one local port that leads to one of a sandbox's.
type forwarding struct {
	Address  string `json:"address"`
	Port     int    `json:"port"`
	listener *net.TCPListener
}

func (a *app) forward() *cobra.Command {
	command := &cobra.Command{
		Use: "forward ID [LOCAL:]PORT...", Short: "Carry TCP from local ports to a sandbox's, until interrupted", Args: cobra.MinimumNArgs(2),
	}
	address := command.Flags().IP("address", net.IPv4(127, 0, 0, 1), "the local address; whoever can reach it needs no key")
	command.RunE = a.withClient(func(_ context.Context, client *api.Client, args []string) error {
		ctx, stop := untilInterrupted(command)
		defer stop()
		sandbox, err := client.Sandbox(ctx, args[0])
		if err != nil {
			return err
		}
		if sandbox.State == api.StateDeleting || sandbox.State == api.StateDeleted {
			return fmt.Errorf("sandbox %s has been deleted", sandbox.ID)
		}
		var forwardings []forwarding
		var rows [][]any
		for _, ports := range args[1:] {
			f, err := listenFor(*address, ports)
			if err != nil {
				return err
			}
			defer f.listener.Close()
			forwardings, rows = append(forwardings, f), append(rows, []any{f.Address, "->", f.Port})
		}
		if err := a.print(forwardings, rows...); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		for _, f := range forwardings {
			group.Go(func() error { return f.serve(ctx, group, client, sandbox.ID) })
		}
		return group.Wait()
	})
	return command
}

func listenFor(address net.IP, ports string) (f forwarding, err error) {
	local, remote, both := strings.Cut(ports, ":")
	if !both {
		remote = local
	}
	if f.Port, err = parsePort(remote); err == nil {
		err = agent.CheckPort(f.Port)
	}
	from := &net.TCPAddr{IP: address}
	if err == nil && local != "" && local != "0" {
		from.Port, err = parsePort(local)
	}
	if err != nil {
		return f, err
	}
	if f.listener, err = net.ListenTCP("tcp", from); err != nil {
		return f, fmt.Errorf("%w; 0:%d takes any free local port", err, f.Port)
	}
	f.Address = f.listener.Addr().String()
	return f, nil
}

// serve outlasts a connection that fails, unless every later one would.
func (f forwarding) serve(ctx context.Context, connections *errgroup.Group, client *api.Client, sandbox string) error {
	defer context.AfterFunc(ctx, func() { _ = f.listener.Close() })()
	for {
		outside, err := f.listener.AcceptTCP()
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		connections.Go(func() error {
			inside, err := client.DialPort(ctx, sandbox, f.Port)
			if err == nil {
				duplex.Join(ctx, outside, inside)
				return nil
			}
			_, _ = outside.SetLinger(0), outside.Close()
			if code := api.CodeOf(err); code == api.CodeUnauthorized || code == api.CodeForbidden {
				return err
			} else if ctx.Err() == nil {
				complain(err)
			}
			return nil
		})
	}
}
