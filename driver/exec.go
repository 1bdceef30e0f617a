package driver

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
)

// maxExecOutput bounds each stream of ExecTask, whose reply is one message.
const maxExecOutput = 1 << 20

type execStream = grpc.BidiStreamingServer[nomadpb.ExecInput, nomadpb.ExecOutput]

// ExecTask serves Nomad's script checks and change scripts.
func (d *driver) ExecTask(ctx context.Context, call *nomadpb.ExecCall) (*nomadpb.ExecReply, error) {
	guest, start, err := d.prepareExec(call.GetTaskId(), call.GetArgv())
	if err != nil {
		return nil, err
	}
	start.Timeout = call.GetTimeout().AsDuration()
	if start.Timeout > 0 {
		// The guest enforces the timeout, but cannot be trusted to.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, start.Timeout+10*time.Second)
		defer cancel()
	}
	reply := &nomadpb.ExecReply{}
	ended, err := guest.Start(ctx, start, nil, agent.Stream{Output: func(output agent.Output) error {
		kept := &reply.Stdout
		if output.Stderr {
			kept = &reply.Stderr
		}
		*kept = append(*kept, output.Data[:min(len(output.Data), maxExecOutput-len(*kept))]...)
		return nil
	}})
	reply.Outcome = execOutcome(ended)
	return reply, err
}

// ExecTaskStreaming serves `nomad alloc exec`. A failure is sent as output, since
// Nomad turns an error of more than a few words into "unexpected EOF".
func (d *driver) ExecTaskStreaming(stream execStream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	ended, err := d.streamExec(stream, first.GetSetup())
	if err != nil {
		if ended.ExitCode = 126; agent.HasCode(err, agent.CodeExecutableNotFound) {
			ended.ExitCode = 127
		}
		_ = stream.Send(&nomadpb.ExecOutput{Stderr: &nomadpb.Chunk{Data: []byte("yurt: " + status.Convert(err).Message() + "\r\n")}})
	}
	return stream.Send(&nomadpb.ExecOutput{Exited: true, Outcome: execOutcome(ended)})
}

func (d *driver) streamExec(stream execStream, setup *nomadpb.ExecInput_Setup) (agent.Status, error) {
	guest, start, err := d.prepareExec(setup.GetTaskId(), setup.GetArgv())
	if err != nil {
		return agent.Status{}, err
	}
	start.Terminal, start.OpenStdin = setup.GetTerminal(), true

	ended, err := guest.Start(stream.Context(), start, nil, agent.Stream{
		Started: func(agent.Status) error {
			go forwardInput(stream, guest, start.ID)
			return nil
		},
		Output: func(output agent.Output) error {
			if output.Stderr {
				return stream.Send(&nomadpb.ExecOutput{Stderr: &nomadpb.Chunk{Data: output.Data}})
			}
			return stream.Send(&nomadpb.ExecOutput{Stdout: &nomadpb.Chunk{Data: output.Data}})
		},
	})
	if err != nil {
		// Nobody can attach to it again, so it must not run on.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(stream.Context()), 10*time.Second)
		defer cancel()
		_ = guest.Signal(ctx, agent.Signal{ID: start.ID, Number: agent.SIGKILL})
	}
	return ended, err
}

func (d *driver) prepareExec(taskID string, argv []string) (agent.Client, agent.Start, error) {
	t, err := d.task(taskID)
	if err != nil {
		return agent.Client{}, agent.Start{}, err
	}
	start := startIn(t.Task, argv)
	if t.slot != nil && t.slot.Pool != "" {
		// The slot's variables describe the cluster, which is not the tenant's business.
		start.Env = nil
	}
	start.ID, start.Unlisted = rand.Text(), true
	guest, err := t.agent()
	return guest, start, err
}

func forwardInput(stream execStream, guest agent.Client, id string) {
	ctx := stream.Context()
	for {
		message, err := stream.Recv()
		if err != nil {
			return
		}
		if size := message.GetSize(); size != nil {
			_ = guest.Resize(ctx, agent.Resize{ID: id, Rows: uint16(size.GetRows()), Columns: uint16(size.GetColumns())})
		}
		for stdin := message.GetStdin(); stdin != nil; {
			if err := guest.Input(ctx, agent.Input{ID: id, Close: stdin.GetClose()}, stdin.GetData()); !agent.HasCode(err, agent.CodeStdinFull) {
				break
			}
		}
	}
}

func execOutcome(ended agent.Status) *nomadpb.Outcome {
	return &nomadpb.Outcome{ExitCode: int32(ended.ExitCode), Signal: int32(ended.Signal), OomKilled: ended.Reason == agent.OOM}
}
