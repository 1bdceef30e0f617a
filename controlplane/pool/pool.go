// Package pool keeps warm pools full. They are Nomad's jobs, or in direct mode a file's definitions.
package pool

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

const (
	// These keys of the job's meta bound how many slots to keep warm.
	warmKey    = "yurt_warm"
	warmMaxKey = "yurt_warm_max"
	maxWarm    = 10_000
	// A shape without a pool gets a nominal one, with no job and nothing warm.
	implicitPrefix = "auto-"
	emptyPrefix    = implicitPrefix + "empty-"
)

// Pool is one pool's definition.
type Pool struct {
	Name, Job string
	Revision  int64
	Shape     task.Shape
	Warm      int
	// WarmMax is what demand can raise Warm to, or 0.
	WarmMax int
	// Invalid says what is wrong with the job. Such a pool gets no slots.
	Invalid error
	// takesAwaited is set if a dispatch may carry task.AwaitedKey.
	takesAwaited bool
}

// Implicit returns the nominal pool of a shape.
func Implicit(shape task.Shape) Pool {
	return Pool{Name: fmt.Sprintf("%s%.6x", implicitPrefix, sha256.Sum256(fmt.Append(nil, shape))), Shape: shape}
}

// Empty returns the nominal pool of sandboxes that bring a snapshot. Its slots have no VM,
// since that would only be thrown away.
func Empty(shape task.Shape) Pool {
	return Pool{Name: emptyPrefix + strings.TrimPrefix(Implicit(shape).Name, implicitPrefix), Shape: shape}
}

// IsImplicit reports whether name is a nominal pool's.
func IsImplicit(name string) bool { return strings.HasPrefix(name, implicitPrefix) }

// parse reports false for a job that was never meant as a pool. Nomad accepts any
// driver config until a task starts, so this is the first check that a job gets.
func parse(job *nomad.Job) (Pool, bool) {
	pool := Pool{Name: *job.ID, Job: *job.ID, Revision: int64(*job.JobModifyIndex)}
	_, meant := job.Meta[warmKey]
	for _, group := range job.TaskGroups {
		for _, t := range group.Tasks {
			if name, ok := t.Config["pool"].(string); ok && t.Driver == task.Driver {
				pool.Name, meant = name, true
			}
		}
	}
	if !meant {
		return Pool{}, false
	}
	pool.Invalid = pool.read(job)
	return pool, true
}

func (p *Pool) read(job *nomad.Job) error {
	if len(job.TaskGroups) != 1 || len(job.TaskGroups[0].Tasks) != 1 || job.TaskGroups[0].Tasks[0].Driver != task.Driver {
		return errors.New(`it must have one group with one task, whose driver is "yurt"`)
	}
	group, t := job.TaskGroups[0], job.TaskGroups[0].Tasks[0]
	var config task.Config
	err := strictjson.FromMap(t.Config, &config)
	if err == nil {
		p.Shape, err = config.Shape(*t.Resources.MemoryMB)
	}
	if err != nil {
		return fmt.Errorf("in the task's config, %w", err)
	}
	warm, warmErr := strconv.Atoi(strings.TrimSpace(job.Meta[warmKey]))
	warmMax, warmMaxErr := strconv.Atoi(cmp.Or(strings.TrimSpace(job.Meta[warmMaxKey]), "0"))
	parameters := job.ParameterizedJob
	switch {
	case config.Pool == "":
		return errors.New("the task's config must set pool, not command")
	case config.Empty:
		return errors.New("its slots must hold a VM, so the task's config cannot set empty")
	case IsImplicit(config.Pool):
		return fmt.Errorf("pool names that start with %q are reserved", implicitPrefix)
	case *job.Type != nomad.JobTypeBatch || parameters == nil || job.Periodic != nil:
		return errors.New(`it must have type = "batch" and a parameterized block`)
	case parameters.Payload == "required" || len(parameters.MetaRequired) > 0:
		return errors.New("its parameterized block must require nothing")
	case warmErr != nil || warm < 0 || warm > maxWarm:
		return fmt.Errorf("meta.%s is %q, and must be a whole number from 0 to %d", warmKey, job.Meta[warmKey], maxWarm)
	case warmMaxErr != nil || warmMax != 0 && (warmMax < warm || warmMax > maxWarm):
		return fmt.Errorf("meta.%s is %q, and must be 0, or a whole number from %d to %d", warmMaxKey, job.Meta[warmMaxKey], warm, maxWarm)
	case *group.Count != 1:
		return fmt.Errorf("the group's count must be 1; meta.%s sets the pool's size", warmKey)
	// What follows would let Nomad replace a sandbox's VM with an empty one.
	case *t.RestartPolicy.Attempts != 0 || *t.RestartPolicy.Mode != "fail":
		return errors.New(`it needs restart { attempts = 0, mode = "fail" }`)
	case *group.ReschedulePolicy.Attempts != 0 || *group.ReschedulePolicy.Unlimited:
		return errors.New("it needs reschedule { attempts = 0, unlimited = false }")
	case group.Disconnect == nil || group.Disconnect.Replace == nil || *group.Disconnect.Replace:
		return errors.New("it needs disconnect { replace = false }")
	}
	p.Warm, p.WarmMax, p.takesAwaited = warm, warmMax, slices.Contains(parameters.MetaOptional, task.AwaitedKey)
	return nil
}
