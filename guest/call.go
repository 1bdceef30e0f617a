package guest

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/boot"
	"github.com/yurt-sandbox/yurt/guest/files"
	"github.com/yurt-sandbox/yurt/guest/output"
	"github.com/yurt-sandbox/yurt/guest/process"
	"github.com/yurt-sandbox/yurt/guest/trust"
)

// call is one request from the host, with the way back for its stream frames.
type call struct {
	host     net.Conn
	commands *process.Table
	stores   *trust.Stores
	files    *files.Server
	service  *service
}

func (c call) run(r agent.Request) (any, error) {
	switch {
	case r.Hello != nil:
		return agent.Hello{Version: agent.Version}, nil
	case r.Identify != nil:
		c.commands.SetEnv(r.Identify.Env)
		return nil, assume(*r.Identify)
	case r.Trust != nil:
		return nil, c.stores.Apply(*r.Trust, c.commands.SetDefaultEnv)
	case r.Rehearse != nil:
		return nil, c.stores.Rehearse()
	case r.Freeze != nil:
		return nil, c.commands.Freeze(r.Freeze.UnixNano)
	case r.Thaw != nil:
		return nil, c.thaw(*r.Thaw)
	case r.Flush != nil:
		syscall.Sync()
		return nil, nil
	case r.Inherit != nil:
		c.inherit(*r.Inherit)
		return nil, nil
	case r.Mount != nil:
		return nil, boot.MountVolume(r.Mount.Drive, r.Mount.Bytes, r.Mount.Path)
	case r.File != nil:
		return c.file(*r.File, r.Data)
	case r.Start != nil:
		command, reader, err := c.commands.Start(*r.Start, r.Data)
		if err != nil {
			return nil, err
		}
		if reader == nil {
			return command.Status(), nil
		}
		return c.follow(command, reader)
	case r.Usage != nil:
		return c.commands.Usage()
	case r.List != nil:
		return c.commands.List(), nil
	case r.Processes != nil:
		return c.commands.Processes(r.Processes.After), nil
	case r.Find != nil:
		command, err := c.commands.Find(*r.Find)
		if err != nil {
			return nil, err
		}
		return command.Status(), nil
	case r.Attach != nil:
		return c.with(r.Attach.ID, func(command *process.Command) (any, error) {
			if end := command.Log.End(); r.Attach.Offset > end {
				return nil, agent.Errorf(agent.CodeInvalid, "cannot resume at %d: the command has written only %d bytes", r.Attach.Offset, end)
			}
			return c.follow(command, command.Log.NewReader(r.Attach.Offset))
		})
	case r.Get != nil:
		return c.with(r.Get.ID, func(command *process.Command) (any, error) { return command.Status(), nil })
	case r.Input != nil:
		return c.with(r.Input.ID, func(command *process.Command) (any, error) { return nil, command.Input(*r.Input, r.Data) })
	case r.Signal != nil:
		return c.with(r.Signal.ID, func(command *process.Command) (any, error) {
			return nil, command.Signal(r.Signal.Token, syscall.Signal(r.Signal.Number))
		})
	case r.Resize != nil:
		return c.with(r.Resize.ID, func(command *process.Command) (any, error) {
			return nil, command.Resize(r.Resize.Rows, r.Resize.Columns)
		})
	default:
		return nil, agent.ErrUnknownOperation
	}
}

func (c call) with(id string, use func(*process.Command) (any, error)) (any, error) {
	command, err := c.commands.Get(id)
	if err != nil {
		return nil, err
	}
	return use(command)
}

// follow waits on the host for as long as it takes. Only the far end can tell a
// slow reader from a stalled one, and it hangs up on the latter.
func (c call) follow(command *process.Command, reader *output.Reader) (any, error) {
	keepalive := time.NewTicker(agent.KeepaliveInterval)
	defer keepalive.Stop()
	frame := agent.JSONFrame(agent.KindStarted, command.Status())
	for {
		if _, err := c.host.Write(frame); err != nil {
			reader.CloseAfter(c.commands.ReturnGrace())
			return nil, err
		}
		next, err := reader.Next(keepalive.C)
		switch {
		case errors.Is(err, io.EOF):
			reader.Close()
			return command.Status(), nil
		case errors.Is(err, output.ErrIdle):
			frame = agent.JSONFrame(agent.KindKeepalive, nil)
		default:
			frame = next.Frame()
		}
	}
}
