package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/registry"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	// MaxContextBytes is the most that one upload may be, as it is sent.
	MaxContextBytes    = 1 << 30
	maxAllContextBytes = 4 << 30
	maxDockerfileBytes = 256 << 10
	maxRunningBuilds   = 8
	buildPollInterval  = 200 * time.Millisecond
)

var buildRetention = store.BuildRetention{Record: 7 * 24 * time.Hour, Step: 7 * 24 * time.Hour, Base: 30 * 24 * time.Hour, Context: time.Hour}

// BuildTemplate records a build and sets it going. Another replica finishes it if this one dies.
func (s *Service) BuildTemplate(ctx context.Context, caller Caller, spec api.BuildTemplate) (api.Build, error) {
	attempt := caller.attempt("build", spec)
	source, err := s.checkBuild(ctx, caller, &spec)
	var row store.Build
	if err == nil {
		row, err = s.beginBuild(ctx, caller, store.Build{Template: spec.Name, Source: source, Spec: store.BuildSpec{BuildTemplate: spec}}, attempt)
	}
	if err == nil || attempt.Key == "" {
		return describeBuild(row), err
	}
	// A repeat gets its answer even though the first has used up the context.
	earlier, recallErr := s.store.Recall(ctx, attempt)
	if errors.Is(recallErr, store.ErrNotFound) {
		return api.Build{}, err
	} else if recallErr != nil {
		return api.Build{}, recallErr
	}
	return s.Build(ctx, caller, earlier.Subject)
}

func (s *Service) beginBuild(ctx context.Context, caller Caller, row store.Build, attempt store.Attempt) (store.Build, error) {
	row.ID, row.Tenant, row.Actor = store.NewID("b"), caller.Tenant, caller.KeyID
	row, err := s.store.InsertBuild(ctx, row, maxRunningBuilds, attempt)
	if err == nil {
		go s.runBuild(row, nil)
	}
	return row, err
}

// checkBuild fills in the defaults, and says what the build is from.
func (s *Service) checkBuild(ctx context.Context, caller Caller, spec *api.BuildTemplate) (source string, err error) {
	if len(spec.Tags) == 0 {
		spec.Tags = []string{api.DefaultTag}
	}
	err = cmp.Or(
		checkEnv(spec.Args), tooLarge("the Dockerfile", len(spec.Dockerfile), maxDockerfileBytes),
		tooLarge("start_command", len(spec.StartCommand), maxArgumentBytes), tooLarge("ready_command", len(spec.ReadyCommand), maxArgumentBytes),
		checkText("the build", spec.Dockerfile+spec.StartCommand+spec.ReadyCommand+spec.Context+spec.Target), s.awaitCluster(ctx, clusterPatience),
		s.checkBuildNames(spec.Name, spec.Tags))
	switch sources := slices.DeleteFunc([]string{spec.Image, spec.Dockerfile, spec.Snapshot}, func(given string) bool { return given == "" }); {
	case err != nil:
		return "", err
	case len(sources) != 1:
		return "", invalid("give one of image, dockerfile and snapshot")
	case spec.Dockerfile == "" && (spec.Context != "" || spec.Target != "" || len(spec.Args) > 0):
		return "", invalid("context, args and target go with a dockerfile")
	}
	if spec.Network, err = optionalNetwork(spec.Network); err == nil && spec.Network != nil {
		err = s.requireCredentials(ctx, store.Owner{Tenant: caller.Tenant}, spec.Network.Credentials)
	}
	if err != nil {
		return "", err
	}
	return s.checkSource(ctx, caller, *spec)
}

func (s *Service) checkBuildNames(name string, tags []string) error {
	if slices.Contains(s.hostTemplates(), name) || snapshotID.MatchString(name) {
		return invalid("%q names a shared template or a snapshot; choose another name", name)
	}
	err := checkName("the name", name)
	for _, tag := range tags {
		err = cmp.Or(err, checkName("the tag", tag))
	}
	return err
}

func (s *Service) checkSource(ctx context.Context, caller Caller, spec api.BuildTemplate) (source string, err error) {
	switch {
	case spec.Image != "":
		_, err = registry.Parse(spec.Image)
		return "image " + spec.Image, err
	case spec.Snapshot != "":
		snapshot, err := s.ownedSnapshot(ctx, caller, spec.Snapshot)
		if err == nil {
			_, err = resized(snapshot, spec.Resources)
		}
		return "snapshot " + spec.Snapshot, cmp.Or(err, requireReady(snapshot))
	}
	if _, err = dockerfile.Parse(spec.Dockerfile); err == nil && spec.Context != "" {
		err = s.store.HoldBuildContext(ctx, caller.Project, spec.Context)
	}
	if errors.Is(err, store.ErrConflict) {
		err = api.Problemf(api.CodeContextNotFound, "this project has no context %q; each serves one build, within an hour", spec.Context)
	}
	return "a Dockerfile", err
}

func (s *Service) ownedBuild(ctx context.Context, project store.ProjectID, id string) (store.Build, error) {
	row, err := store.Build{}, store.ErrNotFound
	if task.ValidName(id) {
		row, err = s.store.Build(ctx, project, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = api.Problemf(api.CodeBuildNotFound, "this project has no build %q", id)
	}
	return row, err
}

// Build describes one of the caller's builds.
func (s *Service) Build(ctx context.Context, caller Caller, id string) (api.Build, error) {
	row, err := s.ownedBuild(ctx, caller.Project, id)
	return describeBuild(caller.censor(row)), err
}

// Builds returns a page of one template's builds, or with "" of the project's.
func (s *Service) Builds(ctx context.Context, caller Caller, template, cursor string, limit int) (page api.Page[api.Build], err error) {
	before := newest()
	if err := cmp.Or(readCursor(cursor, &before), checkText("template", template)); err != nil {
		return page, err
	}
	rows, err := s.store.Builds(ctx, caller.Project, template, before.At, before.ID, limit+1)
	return describePage(rows, limit, buildMoment, func(row store.Build) api.Build { return describeBuild(caller.censor(row)) }), err
}

func buildMoment(row store.Build) any { return moment{row.CreatedAt, row.ID} }

// CancelBuild returns a build that has ended as it is.
func (s *Service) CancelBuild(ctx context.Context, caller Caller, id string) (api.Build, error) {
	_, err := s.ownedBuild(ctx, caller.Project, id)
	if err == nil {
		err = s.cancelBuilds(ctx, caller, id, "")
	}
	if err != nil {
		return api.Build{}, err
	}
	return s.Build(ctx, caller, id)
}

func (s *Service) cancelBuilds(ctx context.Context, caller Caller, id, template string) error {
	cancelled, err := s.store.CancelBuilds(ctx, caller.Project, id, template)
	for _, row := range cancelled {
		// Its replica does this too, if it is alive.
		s.dismissBuilders(row)
	}
	return err
}

// DeleteBuild leaves a version's data for as long as a sandbox needs it.
func (s *Service) DeleteBuild(ctx context.Context, caller Caller, id string) error {
	row, err := s.ownedBuild(ctx, caller.Project, id)
	if err == nil {
		err = s.store.DeleteBuild(ctx, caller.by(), row)
	}
	if errors.Is(err, store.ErrConflict) {
		return api.Problemf(api.CodeTemplateInUse, "build %s is running or has a tag; cancel it, or move the tag first", id)
	}
	return err
}

// ClearBuildCache has every step run again, and frees what no version shares.
func (s *Service) ClearBuildCache(ctx context.Context, caller Caller) error {
	if err := s.store.ClearBuildCache(ctx, caller.Project); err != nil {
		return err
	}
	return s.expireBuilds(ctx)
}

func (s *Service) expireBuilds(ctx context.Context) error {
	return cmp.Or(s.store.ExpireBuilds(ctx, buildRetention), s.store.ExpireDrafts(ctx, draftLife))
}

// censor keeps a build's output, which its error quotes, from those who may not read its log.
func (c Caller) censor(row store.Build) store.Build {
	if row.Error != "" && c.May("followBuild", "") != nil {
		row.Error = "a member's key can read the cause"
	}
	return row
}

func describeBuild(row store.Build) api.Build {
	build := api.Build{
		ID: row.ID, Template: row.Template, State: row.State, Source: row.Source, Error: row.Error, Version: row.Disk != "",
		Resources: row.Resources, CreatedAt: row.CreatedAt.UTC(),
	}
	if row.FinishedAt != nil {
		build.FinishedAt = new(row.FinishedAt.UTC())
	}
	return build
}
