package driver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// A handle's state is only the slot's id. The rest is in the slot's own record,
// which the driver needs even when Nomad has no handle to give.
const handleVersion = 1

const recoverPatience = 30 * time.Second

type runningTask struct {
	*nomadpb.Task
	// slot is nil when recovery found that it had been removed.
	slot *slot.Slot
}

// slotID leaves out the task's id, which changes each time Nomad tries a start.
func slotID(t *nomadpb.Task) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(t.GetAllocId()+"/"+t.GetName())))
}

func (d *driver) StartTask(ctx context.Context, call *nomadpb.StartCall) (*nomadpb.StartReply, error) {
	t := call.GetTask()
	s, err := d.start(ctx, t)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, task.FormatFailure(err))
	}
	d.remember(&runningTask{t, s})
	return &nomadpb.StartReply{Handle: &nomadpb.Handle{
		Version: handleVersion, Task: t, Phase: nomadpb.Phase_PHASE_RUNNING, DriverState: []byte(s.ID),
	}}, nil
}

func (d *driver) start(ctx context.Context, t *nomadpb.Task) (*slot.Slot, error) {
	var config task.Config
	var shape task.Shape
	err := unpack(t.GetMsgpackConfig(), &config)
	if err == nil {
		shape, err = config.Shape(int(t.GetResources().GetAllocated().GetMemory().GetReservedMb()))
	}
	if err != nil {
		return nil, api.Problemf(api.CodeInvalidRequest, "%v", err)
	}
	manager, err := d.slots()
	if err != nil {
		return nil, err
	}
	report := func(message string) { d.events.publish(t, message) }
	_, own := shape.Own()
	config.Empty = config.Empty || own
	s, err := manager.Start(ctx, slot.Spec{
		ID: slotID(t), Shape: shape, Pool: config.Pool, Empty: config.Empty, Job: t.GetJobId(), OwnerDir: t.GetAllocDir(),
		Awaited: t.GetEnv()["NOMAD_META_"+task.AwaitedKey] != "",
	}, report)
	if err != nil {
		return nil, err
	}
	if config.Pool == "" {
		if err := d.runJob(t, s, &config); err != nil {
			return nil, errors.Join(err, s.Discard())
		}
	}
	if hypervisor, _ := manager.Hypervisor(); !config.Empty {
		report("The microVM is up, on " + hypervisor)
	}
	return s, nil
}

func (d *driver) RecoverTask(ctx context.Context, call *nomadpb.RecoverCall) (*empty, error) {
	handle := call.GetHandle()
	if handle.GetVersion() != handleVersion {
		return nil, status.Errorf(codes.FailedPrecondition, "the task's handle has version %d, and this driver reads %d", handle.GetVersion(), handleVersion)
	}
	manager, err := d.slots()
	// Nomad fails the allocation at the first error, and does not ask again.
	for err != nil && time.Since(d.launched) < recoverPatience && beacon.Sleep(ctx, time.Second) {
		manager, err = d.slots()
	}
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	t := &runningTask{handle.GetTask(), manager.Get(string(handle.GetDriverState()))}
	d.remember(t)
	if t.slot != nil && t.slot.Pool == "" && t.slot.Exit() == nil {
		if err := d.runJob(t.Task, t.slot, nil); err != nil {
			t.slot.End(slot.Exit{Reason: "the driver could not follow the command again: " + err.Error(), Fault: true})
		}
	}
	return &empty{}, nil
}

func (d *driver) remember(t *runningTask) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tasks[t.GetId()] = t
}

func (d *driver) task(id string) (*runningTask, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t, ok := d.tasks[id]; ok {
		return t, nil
	}
	return nil, status.Errorf(codes.NotFound, "the driver has no task %q", id)
}
