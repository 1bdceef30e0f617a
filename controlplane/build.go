package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/buildcontext"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	defaultBuildTimeout = time.Hour
	defaultReadyTimeout = 5 * time.Minute
	maxBuildAttempts    = 5
	// buildInterruptedAfter is longer than a transition's, since a takeover repeats a whole step.
	buildInterruptedAfter = 8 * time.Second
)

// build is one attempt. It works through sandboxes of the project's own, as a caller would.
type build struct {
	*Service
	row    store.Build
	spec   store.BuildSpec
	caller Caller
	log    *buildLog
	files  *buildcontext.Context
	// login is known only to the attempt that the request began.
	login *api.RegistryLogin
	// bases are what each FROM named, and stages the disks that are done.
	bases  map[string]base
	stages map[*dockerfile.Stage]*bench
}

func (s *Service) resumeBuilds(ctx context.Context) error {
	if !s.fleet.Loaded() {
		return nil
	}
	rows, err := s.store.AdoptBuilds(ctx, buildInterruptedAfter)
	for _, row := range rows {
		go s.runBuild(row, nil)
	}
	return err
}

// runBuild leaves a build that met an outage unfinished. The leader then starts another
// attempt, which finds the finished steps in the cache.
func (s *Service) runBuild(row store.Build, login *api.RegistryLogin) {
	b := &build{
		Service: s, row: row, spec: row.Spec, caller: Caller{Identity: store.Identity{Tenant: row.Tenant, KeyID: row.Actor}}, login: login,
		log: &buildLog{store: s.store, row: row}, bases: map[string]base{}, stages: map[*dockerfile.Stage]*bench{},
	}
	limit := cmp.Or(wholeSeconds(row.Spec.TimeoutSeconds), defaultBuildTimeout)
	ctx, stop := context.WithCancelCause(s.life)
	defer stop(nil)
	go func() { stop(b.log.keep(ctx)) }()
	timed, cancel := context.WithDeadlineCause(ctx, row.CreatedAt.Add(limit), api.Problemf(api.CodeBuildFailed, "it took more than %v; raise timeout_seconds", limit))
	defer cancel()

	if row.Attempt > 1 {
		b.log.note("The build was interrupted, and goes on from its last finished step")
		earlier := row
		for earlier.Attempt = 1; earlier.Attempt < row.Attempt; earlier.Attempt++ {
			s.dismissBuilders(earlier)
		}
	}
	version, base, err := "", store.Snapshot{}, error(api.Problemf(api.CodeBuildFailed, "it was interrupted %d times", maxBuildAttempts))
	if row.Attempt <= maxBuildAttempts {
		err = contained(func() (err error) { version, base, err = b.run(timed); return err })
	}
	if s.life.Err() != nil {
		return
	}
	s.dismissBuilders(row)
	if ctx.Err() == nil {
		if err != nil {
			err = cmp.Or(context.Cause(timed), err)
		}
		b.conclude(version, base, err)
	}
	_ = s.store.DropBuildContext(s.life, row.Spec.Context)
}

// contained keeps a panic in a parser of tenants' input from ending this replica, and then each that takes the build over.
func contained(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

func (b *build) conclude(version string, base store.Snapshot, cause error) {
	ctx := b.life
	if cause == nil {
		b.log.note("Ready")
		b.row.Resources = base.Shape.Resources
		if cause = cmp.Or(b.log.flush(ctx), b.store.FinishBuild(ctx, b.row, version, base.ID)); cause == nil {
			readyBuilds.Observe(time.Since(b.row.CreatedAt).Seconds())
			_ = b.store.Nudge(ctx)
			return
		}
	}
	if errors.Is(cause, store.ErrConflict) {
		cause = api.Problemf(api.CodeBuildFailed, "something that it needs was deleted while it ran")
	}
	problem := publicProblem(cause)
	if problem.Code == api.CodeInternal {
		b.Service.log.Error("a build failed", "build", b.row.ID, "error", cause)
	}
	if b.log.note("Error: %s", problem.Detail); b.log.flush(ctx) == nil && (!isOutage(problem.Code) || b.row.Attempt >= maxBuildAttempts) {
		outcome := failedBuilds
		if problem.Code == api.CodeInternal || isOutage(problem.Code) {
			outcome = brokenBuilds
		}
		if b.store.FailBuild(ctx, b.row, problem.Detail) == nil {
			outcome.Observe(time.Since(b.row.CreatedAt).Seconds())
		}
	}
}

// isOutage tells the platform's failures, which another attempt may not meet, from the build's own.
func isOutage(code api.Code) bool {
	return code == api.CodeUnavailable || code == api.CodeStorageUnavailable || code == api.CodeSandboxParked || code == api.CodeStartFailed
}

// run returns a version, which is the build itself unless it was asked only for a base, and that base.
func (b *build) run(ctx context.Context) (version string, _ store.Snapshot, err error) {
	if b.spec.Version != "" {
		of, err := b.ownedBuild(ctx, b.row.Project, b.spec.Version)
		if err != nil {
			return "", store.Snapshot{}, err
		}
		disk, err := b.store.Snapshot(ctx, of.Disk)
		if network := of.Launch.Network; err == nil && network != nil {
			// A token that only the build needed may have been deleted since.
			var candidates []store.Credential
			candidates, err = b.candidates(ctx, store.Owner{Tenant: b.row.Tenant}, network.Credentials)
			network.Credentials = slices.DeleteFunc(network.Credentials, func(listed string) bool { return narrowest(candidates, listed) == nil })
		}
		if err == nil {
			disk, err = b.launch(ctx, disk, of.Launch)
		}
		return of.ID, disk, err
	}

	disk, config, err := b.assemble(ctx)
	if err != nil {
		return "", disk, err
	}
	if b.spec.StartCommand != "" {
		config.Start = dockerfile.Command{Line: b.spec.StartCommand}
	}
	if b.spec.ReadyCommand != "" || b.spec.ReadyPort != 0 {
		config.Ready = dockerfile.Command{Line: b.spec.ReadyCommand}
	}
	b.row.Disk = disk.ID
	b.row.Launch = store.Launch{Config: config, ReadyPort: b.spec.ReadyPort, ReadyTimeout: wholeSeconds(b.spec.ReadyTimeoutSeconds), Network: b.spec.Network}
	asItWas := sizeOr(b.spec.Resources, disk.Shape.Resources) == disk.Shape.Resources && config.Start.IsZero() && config.Ready.IsZero() && b.spec.ReadyPort == 0
	if disk.Class == "" || !asItWas {
		disk, err = b.launch(ctx, disk, b.row.Launch)
	}
	return b.row.ID, disk, err
}

// assemble returns the version's disk.
func (b *build) assemble(ctx context.Context) (disk store.Snapshot, _ dockerfile.Config, err error) {
	if b.spec.Snapshot != "" {
		disk, err = b.ownedSnapshot(ctx, b.caller, b.spec.Snapshot)
		return disk, dockerfile.Config{}, err
	}
	if b.spec.Recipe != nil {
		return b.followRecipe(ctx, *b.spec.Recipe)
	}
	stage, err := b.plan(ctx)
	if err != nil {
		return disk, dockerfile.Config{}, err
	}
	open := func() io.Reader { return b.store.ReadBuildContext(ctx, b.spec.Context) }
	if b.files, err = buildcontext.Index(open); err != nil {
		return disk, stage.Config, err
	}
	w, err := b.buildStage(ctx, stage)
	if err != nil {
		return disk, stage.Config, err
	}
	defer w.close()
	err = b.writeDefaults(ctx, w, stage.Config.Defaults)
	return w.disk, stage.Config, err
}

func (b *build) plan(ctx context.Context) (*dockerfile.Stage, error) {
	if b.spec.Image != "" {
		config, err := b.describeImage(ctx, b.spec.Image)
		return &dockerfile.Stage{Base: b.spec.Image, Config: config}, err
	}
	file, err := dockerfile.Parse(b.spec.Dockerfile)
	if err != nil {
		return nil, err
	}
	return file.Plan(dockerfile.Options{Args: b.spec.Args, Target: b.spec.Target, Describe: func(name string) (dockerfile.Config, error) { return b.describe(ctx, name) }})
}

// builderLabels mark an attempt's sandboxes.
func builderLabels(row store.Build) map[string]string {
	return map[string]string{"yurt.build": row.ID, "yurt.attempt": strconv.Itoa(row.Attempt)}
}

// dismissBuilders records the deletion of an attempt's sandboxes. Their time to live covers a failure.
func (s *Service) dismissBuilders(row store.Build) {
	doomed, _ := s.store.MarkAllDeleting(s.life, row.Project, api.SandboxFilter{Metadata: builderLabels(row)}, "its build has ended")
	for _, sandbox := range doomed {
		s.finishLater(sandbox)
	}
}
