package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	oneOffPrefix = "yurt-slot-"
	// Idle sandboxes use no CPU, so a slot reserves next to none.
	slotMHz = 20
)

func (c *nomadScheduler) submit(ctx context.Context, pool Pool, awaited bool) (string, error) {
	job, err := c.register(ctx, pool, awaited)
	if err != nil {
		return "", api.Problemf(api.CodeUnavailable, "Nomad did not take the slot's job: %v", err)
	}
	return job, nil
}

func (c *nomadScheduler) register(ctx context.Context, pool Pool, awaited bool) (string, error) {
	var meta map[string]string
	if awaited && (pool.Job == "" || pool.takesAwaited) {
		meta = map[string]string{task.AwaitedKey: "true"}
	}
	if pool.Job == "" {
		job := oneOff(pool)
		job.Meta, job.NodePool = meta, &c.nodePool
		_, _, err := c.nomad.Jobs().Register(job, write(ctx))
		return *job.ID, err
	}
	reply, _, err := c.nomad.Jobs().DispatchOpts(&nomad.DispatchOptions{JobID: pool.Job, Meta: meta}, write(ctx))
	if err != nil {
		return "", err
	}
	return reply.DispatchedJobID, nil
}

// oneOff is a slot as a job of its own, since a dispatch cannot carry a size.
func oneOff(pool Pool) *nomad.Job {
	size := pool.Shape.Resources
	id := oneOffPrefix + store.NewID("")
	config := map[string]any{"pool": pool.Name, "vcpus": size.VCPUs, "memory_mb": size.MemoryMB, "disk_mb": size.DiskMB}
	var constraints []*nomad.Constraint
	if strings.HasPrefix(pool.Name, emptyPrefix) {
		config["empty"] = true
	} else {
		config["template"] = pool.Shape.Template
		constraints = append(constraints, nomad.NewConstraint("${attr.driver.yurt.templates}", nomad.ConstraintSetContains, pool.Shape.Template))
	}
	for attribute, allowed := range map[string]string{"${node.unique.name}": pool.Shape.Hosts, "${attr.driver.yurt.hypervisor}": pool.Shape.Hypervisor} {
		if allowed != "" {
			constraints = append(constraints, nomad.NewConstraint(attribute, nomad.ConstraintSetContainsAny, allowed))
		}
	}
	return &nomad.Job{ID: &id, Name: &id, Type: new(nomad.JobTypeBatch), TaskGroups: []*nomad.TaskGroup{{
		Name:             new("slot"),
		RestartPolicy:    &nomad.RestartPolicy{Attempts: new(0), Mode: new("fail")},
		ReschedulePolicy: &nomad.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)},
		Disconnect:       &nomad.DisconnectStrategy{Replace: new(false)},
		EphemeralDisk:    &nomad.EphemeralDisk{SizeMB: new(10)},
		Constraints:      constraints,
		Tasks: []*nomad.Task{{
			Name:      "vm",
			Driver:    task.Driver,
			Config:    config,
			Resources: &nomad.Resources{CPU: new(slotMHz), MemoryMB: new(pool.Shape.ReservedMB())},
			LogConfig: &nomad.LogConfig{Disabled: new(true), MaxFiles: new(1), MaxFileSizeMB: new(1)},
		}},
	}}}
}

func (c *nomadScheduler) inspect(ctx context.Context, id string) (fate, error) {
	job, _, err := c.nomad.Jobs().Info(id, query(ctx))
	if isNotFound(err) {
		return fate{over: true}, nil
	} else if err != nil {
		return fate{}, err
	}
	switch {
	case *job.Status == "dead" || *job.Stop:
		allocations, _, err := c.nomad.Jobs().Allocations(id, true, query(ctx))
		return fate{over: true, problem: startFailure(allocations)}, err
	case *job.Status == "pending":
		evaluations, _, err := c.nomad.Jobs().Evaluations(id, query(ctx))
		return fate{problem: placementFailure(evaluations)}, err
	default:
		return fate{}, nil
	}
}

func startFailure(allocations []*nomad.AllocationListStub) *api.Problem {
	for _, allocation := range allocations {
		for _, state := range allocation.TaskStates {
			for _, event := range state.Events {
				if slices.Contains([]string{nomad.TaskDriverFailure, nomad.TaskSetupFailure, nomad.TaskFailedValidation}, event.Type) {
					return task.ParseFailure(event.DisplayMessage)
				}
			}
		}
	}
	return nil
}

func placementFailure(evaluations []*nomad.Evaluation) *api.Problem {
	for _, evaluation := range evaluations {
		for _, metric := range evaluation.FailedTGAllocs {
			var causes []string
			for _, dimension := range slices.Sorted(maps.Keys(metric.DimensionExhausted)) {
				causes = append(causes, fmt.Sprintf("%s is exhausted on %d", dimension, metric.DimensionExhausted[dimension]))
			}
			for _, constraint := range slices.Sorted(maps.Keys(metric.ConstraintFiltered)) {
				causes = append(causes, fmt.Sprintf("%q rules out %d", constraint, metric.ConstraintFiltered[constraint]))
			}
			if len(causes) == 0 {
				return api.Problemf(api.CodeNoCapacity, "Nomad has no ready host for it")
			}
			return api.Problemf(api.CodeNoCapacity, "no host has room (%s)", strings.Join(causes, ", "))
		}
	}
	return nil
}

func (c *nomadScheduler) remove(ctx context.Context, id string) (bool, error) {
	job, _, err := c.nomad.Jobs().Info(id, query(ctx))
	if isNotFound(err) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if *job.Status != "dead" && !*job.Stop {
		_, _, err := c.nomad.Jobs().Deregister(id, false, write(ctx))
		return false, err
	}
	allocations, _, err := c.nomad.Jobs().Allocations(id, true, query(ctx))
	if err != nil {
		return false, err
	}
	for _, allocation := range allocations {
		if allocation.ClientStatus == nomad.AllocClientStatusPending || allocation.ClientStatus == nomad.AllocClientStatusRunning {
			return false, nil
		}
		// Otherwise its folder stays on the host until Nomad next collects, which
		// is also what happens if the host cannot be reached now.
		_ = c.nomad.Allocations().GC(&nomad.Allocation{ID: allocation.ID, NodeID: allocation.NodeID}, query(ctx))
	}
	_, _, err = c.nomad.Jobs().Deregister(id, true, write(ctx))
	return err == nil, err
}
