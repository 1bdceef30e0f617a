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
func (s *Service) planCreate(ctx context.Context, caller Caller, create api.CreateSandbox) (store.Sandbox, error) {
	row := store.Sandbox{
		ID: store.NewID("s"), Project: caller.Project, Announced: caller.Async,
		Env: create.Env, Metadata: create.Metadata, UserID: create.UserID, Network: create.Network, Mounts: create.Volumes,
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
	if snapshotID.MatchString(create.Template) {
		err := s.planFromSnapshot(ctx, caller, create, &row)
		return row, err
	}
	if create.DiskOnly {
		return row, invalid("disk_only goes with a snapshot's id as the template")
	}
	chosen, err := s.choosePool(ctx, create)
	row.Pool, row.Shape, row.Host = chosen.Name, chosen.Shape, s.warmest(chosen.Name)
	if err == nil && len(row.Mounts) > 0 {
		err = s.place(ctx, &row, nil, false)
	}
	return row, err
}

// planFromSnapshot gives the row a snapshot's size, variables and root. Its network and
// its settings are the request's alone.
func (s *Service) planFromSnapshot(ctx context.Context, caller Caller, create api.CreateSandbox, row *store.Sandbox) error {
	snapshot, err := s.ownedSnapshot(ctx, caller, create.Template)
	if err == nil {
		err = requireReady(snapshot)
	}
	if err == nil {
		row.Shape, err = resized(snapshot, create.Resources)
	}
	boot, size := create.DiskOnly || snapshot.Class == "", snapshot.Shape.Resources
	switch {
	case err != nil:
		return err
	case !boot && row.Shape.Resources != size:
		return invalid("snapshot %s has the memory of a sandbox with %d vCPUs, %d MiB of memory and %d MiB of disk; for another size, set disk_only",
			snapshot.ID, size.VCPUs, size.MemoryMB, size.DiskMB)
	}
	maps.Copy(snapshot.Env, create.Env)
	row.Pool, row.Source, row.Env, row.Root = create.Pool, snapshot.ID, snapshot.Env, snapshot.Root
	row.Reason, row.Plan.Wake = "it was made from snapshot "+snapshot.ID, &store.Wake{Boot: boot}
	if err := cmp.Or(checkEnv(row.Env), s.place(ctx, row, &snapshot, boot), s.checkHostable(row.Shape)); err != nil {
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
