package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
	"github.com/yurt-sandbox/yurt/controlplane/registry"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// origin is the snapshot that a new sandbox is made from.
type origin struct {
	snapshot store.Snapshot
	boot     bool
	reason   string
	// version is set if the snapshot is its base.
	version string
}

// findOrigin returns nil for a create from one of the hosts' templates, which costs no query.
func (s *Service) findOrigin(ctx context.Context, caller Caller, create api.CreateSandbox, deadline time.Time) (*origin, error) {
	switch {
	case create.Image != "" && (create.Template != "" || create.Pool != ""):
		return nil, invalid("image takes the place of template and pool")
	case snapshotID.MatchString(create.Template):
		snapshot, err := s.ownedSnapshot(ctx, caller, create.Template)
		return &origin{snapshot: snapshot, boot: create.DiskOnly || snapshot.Class == "", reason: "it was made from snapshot " + snapshot.ID}, cmp.Or(err, requireReady(snapshot))
	case create.DiskOnly:
		return nil, invalid("disk_only goes with a snapshot's id as the template")
	}
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return nil, err
	}
	if create.Image != "" {
		return s.imageOrigin(ctx, caller, create, deadline)
	}
	named, _ := s.pools.Get(create.Pool)
	if _, own := named.Shape.Own(); !own && (create.Template == "" || create.Pool != "" || s.isShared(create.Template)) {
		return nil, nil
	}
	return s.templateOrigin(ctx, caller, create, deadline)
}

// isShared also counts one whose hosts are all away, if it has a pool or there is no host at all.
func (s *Service) isShared(template string) bool {
	return slices.ContainsFunc(s.pools.Pools(), func(p pool.Pool) bool { _, own := p.Shape.Own(); return !own && p.Shape.Template == template }) ||
		slices.Contains(s.hostTemplates(), template) || template == api.DefaultTemplate
}

func (s *Service) templateOrigin(ctx context.Context, caller Caller, create api.CreateSandbox, deadline time.Time) (*origin, error) {
	project, err := s.store.ProjectName(ctx, caller.Project)
	if err != nil {
		return nil, err
	}
	template, ok := task.ParseTemplate(create.Template)
	if create.Template != "" && (!ok || template.Project != "") {
		return nil, s.unknownTemplate(ctx, caller.Project, create.Template)
	} else if template.Project = project; ok {
		create.Template = template.String()
	}
	shape := task.Shape{Template: create.Template}
	if create.Pool != "" {
		p, err := s.namedPool(create, project)
		if err != nil {
			return nil, err
		}
		shape = p.Shape
		template, _ = shape.Own()
	} else if pools := slices.DeleteFunc(slices.Clone(s.pools.Pools()), func(p pool.Pool) bool { return !serves(p, create) }); len(pools) > 0 {
		shape = pools[0].Shape
	}
	version, err := s.version(ctx, caller.Project, template)
	if err != nil {
		return nil, err
	}
	shape.Resources = sizeOr(shape.Resources, sizeOr(create.Resources, version.Resources))
	return s.versionOrigin(ctx, caller, version, shape, deadline)
}

func (s *Service) imageOrigin(ctx context.Context, caller Caller, create api.CreateSandbox, deadline time.Time) (*origin, error) {
	reference, err := registry.Parse(create.Image)
	if err != nil {
		return nil, err
	}
	puller, err := s.puller(ctx, caller.Project)
	if err != nil {
		return nil, err
	}
	resolving, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	image, err := puller.Resolve(resolving, reference)
	if err != nil {
		return nil, err
	}
	shape := task.Shape{Image: image.Name(), Resources: sizeOr(create.Resources, task.DefaultResources)}
	if err := s.checkRoom(shape.Resources); err != nil {
		return nil, err
	}
	// A disk cannot shrink, so each size of it has a version of its own.
	version, err := s.sharedBuild(ctx, caller, store.Build{
		Source: "image " + image.Name(), OnceKey: fmt.Sprint(image.DigestStr(), " ", shape.Resources.DiskMB),
		Spec: store.BuildSpec{BuildTemplate: api.BuildTemplate{Image: image.Name(), Resources: shape.Resources}},
	}, 0)
	if err == nil {
		version, err = s.awaitBuild(ctx, version, deadline)
	}
	if err != nil {
		return nil, err
	}
	return s.versionOrigin(ctx, caller, version, shape, deadline)
}

func (s *Service) versionOrigin(ctx context.Context, caller Caller, version store.Build, shape task.Shape, deadline time.Time) (*origin, error) {
	for {
		base, building, err := s.findBase(ctx, caller, version, shape.Resources, 0)
		if err == nil && base.ID == "" {
			_, err = s.awaitBuild(ctx, building, deadline)
		}
		if err != nil {
			return nil, err
		} else if base.ID != "" {
			base.Shape = shape
			return &origin{snapshot: base, version: version.ID}, nil
		}
	}
}

// findBase returns the version's base at this size for today's hosts, or else the build that is
// making one. It tries no other for holdOff after one has failed.
func (s *Service) findBase(ctx context.Context, caller Caller, version store.Build, size api.Resources, holdOff time.Duration) (base store.Snapshot, building store.Build, err error) {
	if size.DiskMB < version.Resources.DiskMB {
		return base, building, invalid("disk_mb is %d, and the template's disk of %d MiB cannot shrink", size.DiskMB, version.Resources.DiskMB)
	}
	bases, err := s.store.Bases(ctx, version.ID, size)
	for _, base := range bases {
		if _, err := s.hostsFor(ctx, &base, false, nil); api.CodeOf(err) != api.CodeSnapshotUnusable {
			return base, building, err
		}
	}
	if err = cmp.Or(err, s.checkRoom(size)); err == nil {
		building, err = s.sharedBuild(ctx, caller, store.Build{
			Template: version.Template, OnceKey: fmt.Sprint(version.ID, size), Spec: store.BuildSpec{Version: version.ID, BuildTemplate: api.BuildTemplate{Resources: size}},
			Source: fmt.Sprintf("version %s, for %d vCPUs, %d MiB of memory and %d MiB of disk", version.ID, size.VCPUs, size.MemoryMB, size.DiskMB),
		}, holdOff)
	}
	return base, building, err
}

// sharedBuild finds the build with the row's OnceKey, or begins it. One that has ended without
// a version is found only for holdOff, or for as long as a caller can take to see its result.
func (s *Service) sharedBuild(ctx context.Context, caller Caller, row store.Build, holdOff time.Duration) (store.Build, error) {
	for {
		found, err := s.store.LatestBuild(ctx, caller.Project, row.OnceKey)
		if found.State == api.BuildReady {
			holdOff = time.Second
		}
		if errors.Is(err, store.ErrNotFound) || err == nil && found.FinishedAt != nil && found.Disk == "" && time.Since(*found.FinishedAt) > holdOff {
			found, err = s.beginBuild(ctx, caller, row, store.Attempt{})
		}
		if !errors.Is(err, store.ErrConflict) {
			return found, err
		}
	}
}

// awaitBuild leaves the build running if the deadline comes first.
func (s *Service) awaitBuild(ctx context.Context, row store.Build, deadline time.Time) (_ store.Build, err error) {
	for err == nil && row.State == api.BuildBuilding {
		if time.Now().After(deadline) || !beacon.Sleep(ctx, buildPollInterval/2) {
			return row, api.Problemf(api.CodeTemplateBuilding, "build %s, of %s, is still running; try again, raise wait_seconds, or follow it with `yurt template logs %[1]s`", row.ID, row.Source)
		}
		row, err = s.ownedBuild(ctx, row.Project, row.ID)
	}
	if err == nil && row.State != api.BuildReady {
		err = buildFailure(row)
	}
	return row, err
}

func buildFailure(row store.Build) error {
	return api.Problemf(api.CodeBuildFailed, "build %s, of %s, did not succeed: %s", row.ID, row.Source, cmp.Or(row.Error, "it was cancelled"))
}
