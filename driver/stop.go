package driver

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

func (d *driver) WaitTask(ctx context.Context, call *nomadpb.TaskRef) (*nomadpb.WaitReply, error) {
	t, err := d.task(call.GetTaskId())
	if err != nil {
		return nil, err
	}
	if t.slot != nil {
		select {
		case <-t.slot.Done():
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	exit := t.exit()
	reply := &nomadpb.WaitReply{Outcome: outcome(exit)}
	if exit.Fault {
		reply.Error = exit.Reason
	}
	return reply, nil
}

// exit is nil while the task runs.
func (t *runningTask) exit() *slot.Exit {
	if t.slot == nil {
		return &slot.Exit{Reason: "the microVM is gone from this host", Fault: true, At: time.Now()}
	}
	return t.slot.Exit()
}

func outcome(exit *slot.Exit) *nomadpb.Outcome {
	result := &nomadpb.Outcome{ExitCode: int32(exit.Code), Signal: int32(exit.Signal), OomKilled: exit.OOM}
	if exit.Fault {
		result.ExitCode = 1
	}
	return result
}

func (d *driver) StopTask(ctx context.Context, call *nomadpb.StopCall) (*empty, error) {
	// An error would only make Nomad retry a stop that has nothing left to do.
	t, _ := d.task(call.GetTaskId())
	if t == nil || t.slot == nil {
		return &empty{}, nil
	}
	const reason = "its Nomad allocation was stopped"
	if t.slot.Pool != "" {
		t.slot.Park(reason)
		return &empty{}, nil
	}
	grace := call.GetGrace().AsDuration()
	graceful, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if err := t.signal(graceful, cmp.Or(call.GetSignal(), "SIGTERM")); err == nil {
		beacon.Wait(graceful, t.slot.Done(), grace)
	}
	t.slot.End(slot.Exit{Reason: reason, Code: 128 + agent.SIGKILL, Signal: agent.SIGKILL})
	return &empty{}, nil
}

func (d *driver) DestroyTask(_ context.Context, call *nomadpb.DestroyCall) (*empty, error) {
	t, _ := d.task(call.GetTaskId())
	if t == nil {
		return &empty{}, nil
	}
	if t.exit() == nil && !call.GetForce() {
		return nil, status.Error(codes.FailedPrecondition, "the task is still running")
	}
	if t.slot != nil {
		if err := t.slot.Discard(); err != nil {
			return nil, status.Error(codes.Internal, err.Error())
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.tasks, call.GetTaskId())
	return &empty{}, nil
}

func (d *driver) SignalTask(ctx context.Context, call *nomadpb.SignalCall) (*empty, error) {
	t, err := d.task(call.GetTaskId())
	if err != nil {
		return nil, err
	}
	if t.slot != nil && t.slot.Pool != "" {
		return nil, status.Error(codes.FailedPrecondition, "a pool's slot has no command to signal")
	}
	return &empty{}, t.signal(ctx, call.GetSignal())
}

func (t *runningTask) signal(ctx context.Context, name string) error {
	number, err := agent.ParseSignal(name)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	guest, err := t.agent()
	if err != nil {
		return err
	}
	return guest.Signal(ctx, agent.Signal{ID: jobCommandID, Number: number})
}

func (t *runningTask) agent() (agent.Client, error) {
	if exit := t.exit(); exit != nil {
		return agent.Client{}, status.Errorf(codes.FailedPrecondition, "the task has ended: %s", exit.Reason)
	}
	guest, running := t.slot.Agent()
	if !running {
		// Whatever ran in it now would be there for the tenant who claims it.
		return agent.Client{}, status.Error(codes.FailedPrecondition, "this slot is warm and stays untouched until a sandbox claims it")
	}
	return guest, nil
}
