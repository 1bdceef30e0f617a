package driver

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// An idle VM is sampled less and less often, or samples would be most of what a full host's driver does.
const idlePercent, idleInterval = 5, 30 * time.Second

// Nomad counts CPU in MHz.
var coreMHz, _ = strconv.ParseFloat(vmm.CPUInfo("cpu MHz"), 64)

// TaskStats reports what the hypervisor's cgroup uses, since a guest's own figures
// cannot be trusted and a paused one has none.
func (d *driver) TaskStats(call *nomadpb.StatsCall, stream grpc.ServerStreamingServer[nomadpb.StatsReply]) error {
	t, err := d.task(call.GetTaskId())
	if err != nil {
		return err
	}
	if t.slot == nil {
		return nil
	}
	interval := max(call.GetInterval().AsDuration(), 100*time.Millisecond)
	last, lastAt := t.slot.Cgroup().Usage(), time.Now()
	for pause := time.Duration(0); ; {
		usage, now := t.slot.Cgroup().Usage(), time.Now()
		percent := 100 * max(0, float64(usage.CPU-last.CPU)/float64(now.Sub(lastAt)+1))
		last, lastAt = usage, now
		if err := stream.Send(&nomadpb.StatsReply{Sample: &nomadpb.StatsReply_Sample{
			TaskId: t.GetId(),
			At:     timestamppb.New(now),
			Usage: &nomadpb.StatsReply_Usage{
				Cpu: &nomadpb.StatsReply_CPU{
					Percent:  percent,
					Ticks:    percent / 100 * coreMHz,
					Measured: []nomadpb.StatsReply_CPU_Field{nomadpb.StatsReply_CPU_FIELD_PERCENT, nomadpb.StatsReply_CPU_FIELD_TICKS},
				},
				Memory: &nomadpb.StatsReply_Memory{
					Rss:      usage.AnonymousBytes,
					Usage:    usage.MemoryBytes,
					Measured: []nomadpb.StatsReply_Memory_Field{nomadpb.StatsReply_Memory_FIELD_RSS, nomadpb.StatsReply_Memory_FIELD_USAGE},
				},
			},
		}}); err != nil {
			return err
		}
		if pause = nextSample(pause, interval, percent); !beacon.Sleep(stream.Context(), pause) {
			return nil
		}
	}
}

func nextSample(last, asked time.Duration, percent float64) time.Duration {
	if percent >= idlePercent {
		return asked
	}
	return max(asked, min(2*last, idleInterval))
}

func (d *driver) InspectTask(_ context.Context, call *nomadpb.TaskRef) (*nomadpb.InspectReply, error) {
	t, err := d.task(call.GetTaskId())
	if err != nil {
		return nil, err
	}
	reply := &nomadpb.InspectReply{
		Status:  &nomadpb.InspectReply_Status{Id: t.GetId(), Name: t.GetName(), Phase: nomadpb.Phase_PHASE_RUNNING},
		Details: &nomadpb.InspectReply_Details{},
	}
	if t.slot != nil {
		reply.Status.StartedAt = timestamppb.New(t.slot.StartedAt)
		reply.Details.Attributes = map[string]string{"slot": t.slot.ID, "hypervisor": t.slot.Hypervisor, "sandbox": t.slot.Sandbox().ID}
	}
	if exit := t.exit(); exit != nil {
		reply.Status.Phase, reply.Status.EndedAt, reply.Status.Outcome = nomadpb.Phase_PHASE_EXITED, timestamppb.New(exit.At), outcome(exit)
	}
	return reply, nil
}
