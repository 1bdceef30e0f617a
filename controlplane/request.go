package controlplane

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const defaultWait = 120 * time.Second

// planCreate turns a request into the row that records it.
func (s *Service) planCreate(ctx context.Context, caller Caller, create api.CreateSandbox, from *origin) (_ store.Sandbox, err error) {
	row := store.Sandbox{
		ID: store.NewID("s"), Project: caller.Project, Announced: caller.Async,
		Env: create.Env, Metadata: create.Metadata, UserID: create.UserID, Network: create.Network, Mounts: create.Volumes, AllPorts: create.AllPorts,
		AutoWake: create.AutoWake == nil || *create.AutoWake, TTL: wholeSeconds(create.TTLSeconds), OnExpiry: create.OnExpiry,
		IdleTimeout: defaultIdleTimeout, SnapshotInterval: wholeSeconds(create.SnapshotIntervalSeconds),
	}
	if create.IdleTimeoutSeconds != nil {
		row.IdleTimeout = wholeSeconds(*create.IdleTimeoutSeconds)
	}
	row.Deadline, row.Patient = waitFor(create.WaitSeconds)
	if err := caller.checkSize(create.Resources); err != nil {
		return row, err
	}
	if row.SnapshotInterval != 0 {
		if err := refuseVolumes(row, "snapshotted"); err != nil {
			return row, err
		}
	}
	if create.Network != nil {
		if err := s.requireCredentials(ctx, store.Owner{Tenant: caller.Tenant, UserID: create.UserID}, create.Network.Credentials); err != nil {
			return row, err
		}
	}
	if from == nil {
		if from, err = s.findOrigin(ctx, caller, create, row.Deadline); err != nil {
			return row, err
		}
	}
	if from != nil {
		// Any wait for a build has not been one for a slot.
		row.Deadline, _ = waitFor(create.WaitSeconds)
		err = s.planFrom(ctx, *from, create, &row)
		return row, err
	}
	chosen, err := s.choosePool(ctx, create)
	row.Pool, row.Shape, row.Host = chosen.Name, chosen.Shape, s.warmest(chosen.Name)
	if err == nil && len(row.Mounts) > 0 {
		err = s.place(ctx, &row, nil, false)
	}
	return row, err
}

// planFrom gives the row a snapshot's size, variables and root. Its network and its
// settings are the request's alone.
func (s *Service) planFrom(ctx context.Context, from origin, create api.CreateSandbox, row *store.Sandbox) (err error) {
	snapshot, boot, size := from.snapshot, from.boot, from.snapshot.Shape.Resources
	row.Shape, err = resized(snapshot, create.Resources)
	switch {
	case err != nil:
		return err
	case !boot && row.Shape.Resources != size:
		return invalid("snapshot %s has the memory of a sandbox with %d vCPUs, %d MiB of memory and %d MiB of disk; for another size, set disk_only",
			snapshot.ID, size.VCPUs, size.MemoryMB, size.DiskMB)
	}
	row.Env = maps.Clone(snapshot.Env)
	maps.Copy(row.Env, create.Env)
	row.Pool, row.Source, row.Root, row.TemplateVersion = create.Pool, snapshot.ID, snapshot.Root, from.version
	row.Reason, row.Plan.Wake = from.reason, &store.Wake{Boot: boot}
	if err := cmp.Or(checkEnv(row.Env), s.place(ctx, row, &snapshot, boot), s.checkRoom(row.Shape.Resources)); err != nil {
		return err
	}
	if create.Pool != "" && row.Pool != create.Pool {
		return invalid("pool %q does not hold slots that snapshot %s can use; leave it out", create.Pool, snapshot.ID)
	}
	return nil
}

// waitFor reads a request's wait_seconds.
func waitFor(given *float64) (deadline time.Time, patient bool) {
	if given == nil {
		return time.Now().Add(defaultWait), false
	}
	return time.Now().Add(seconds(*given)), true
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func wholeSeconds(n int) time.Duration { return time.Duration(n) * time.Second }
