package controlplane

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// resized is a snapshot's shape with whatever size spells out.
func resized(snapshot store.Snapshot, size api.Resources) (task.Shape, error) {
	shape, was := snapshot.Shape, snapshot.Shape.Resources
	shape.Resources, shape.Hosts = sizeOr(size, was), ""
	if shape.Resources.DiskMB < was.DiskMB {
		return shape, invalid("disk_mb is %d, and a disk of %d MiB cannot shrink", shape.Resources.DiskMB, was.DiskMB)
	}
	return shape, nil
}

func sizeOr(size, defaults api.Resources) api.Resources {
	return api.Resources{
		VCPUs: cmp.Or(size.VCPUs, defaults.VCPUs), MemoryMB: cmp.Or(size.MemoryMB, defaults.MemoryMB), DiskMB: cmp.Or(size.DiskMB, defaults.DiskMB),
	}
}

// place chooses the row's pool, and the host to ask first, for its shape and its sources.
func (s *Service) place(ctx context.Context, row *store.Sandbox, snapshot *store.Snapshot, boot bool) error {
	var disks []store.Snapshot
	for _, mount := range row.Mounts {
		volume, err := s.store.Volume(ctx, row.Project, mount.Name)
		if err != nil {
			return err
		}
		if disk, err := s.store.Snapshot(ctx, volume.Snapshot); err == nil {
			disks = append(disks, disk)
		}
	}
	suitable, err := s.hostsFor(ctx, snapshot, boot, disks)
	if err != nil {
		return err
	}

	// A pool's slots are on any host, so it serves only if every host would do.
	if len(suitable) < len(s.fleet.Hosts()) {
		row.Shape.Hosts = strings.Join(suitable, ",")
	}
	if p, ok := s.pools.Get(row.Pool); !ok || p.Invalid != nil || p.Shape != row.Shape {
		if row.Pool = pool.Implicit(row.Shape).Name; snapshot != nil {
			row.Pool = pool.Empty(row.Shape).Name
		}
		pools := s.pools.Pools()
		if i := slices.IndexFunc(pools, func(p pool.Pool) bool { return p.Invalid == nil && p.Shape == row.Shape }); i >= 0 {
			row.Pool = pools[i].Name
		}
	}
	if row.Host = s.warmest(row.Pool); snapshot != nil {
		_, suits := slices.BinarySearch(suitable, snapshot.Host)
		if holder, _ := s.fleet.Host(snapshot.Host); suits && holder.Open() {
			row.Host = holder.Name
		}
	}
	return nil
}

func (s *Service) warmest(pool string) string {
	if shares := s.fleet.Pick(pool, 1); len(shares) > 0 {
		return shares[0].Host
	}
	return ""
}

// hostsFor lists, in order, the hosts that can read the snapshots, and run the first unless it is
// only booted. The caller must not change the list.
func (s *Service) hostsFor(ctx context.Context, snapshot *store.Snapshot, boot bool, disks []store.Snapshot) (names []string, _ error) {
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return nil, err
	}
	if snapshot != nil {
		disks = append(disks, *snapshot)
	}
	roster, class := s.fleet.Roster(), ""
	if snapshot != nil && !boot && snapshot.Class != "" {
		class = hostapi.ClassDigest(snapshot.Class)
	}
	if roster.SharedStore && (class == "" || class == roster.Class) {
		return roster.Names, nil
	}
	readers := slices.DeleteFunc(slices.Clone(roster.Hosts), func(host fleet.Host) bool {
		return slices.ContainsFunc(disks, func(disk store.Snapshot) bool { return !s.canRead(host, disk.Host) })
	})
	if len(readers) == 0 {
		return nil, api.Problemf(api.CodeUnavailable, "no host that can read the sandbox's snapshots has joined the cluster")
	}
	for _, host := range readers {
		if class == "" || host.Class == class {
			names = append(names, host.Name)
		}
	}
	if len(names) > 0 {
		return names, nil
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	inventory, err := s.fleet.Slots(readers[0].Name).Inventory(ctx, 0)
	if err != nil || inventory.Class == snapshot.Class {
		return nil, api.Problemf(api.CodeUnavailable, "no host has said that it can restore snapshot %s; try again shortly", snapshot.ID)
	}
	return nil, keptAdvice(hostapi.Incompatible(snapshot.ID, snapshot.Class, inventory.Class))
}

// canRead reports whether a host can read what another has stored. One that has left
// the cluster is taken to have used the shared store.
func (s *Service) canRead(host fleet.Host, writerName string) bool {
	writer, known := s.fleet.Host(writerName)
	return host.Name == writerName || host.SharedStore && (writer.SharedStore || !known)
}

func keptAdvice(refusal error) error {
	return api.Problemf(api.CodeSnapshotUnusable, "%v; it has been kept, and disk_only boots from its disk alone", refusal)
}
