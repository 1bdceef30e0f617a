package controlplane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// TemplateDetail describes a name that has a build, even if none has succeeded.
type TemplateDetail struct {
	Name string
	// Build is the one with the default tag, or else the newest.
	Build                api.Build
	Builds, Sandboxes    int
	CreatedAt, UpdatedAt time.Time
	LastUsedAt           *time.Time
}

// TemplateDetails returns a page of the project's own, by name.
func (s *Service) TemplateDetails(ctx context.Context, caller Caller, cursor string, limit int) (api.Page[TemplateDetail], error) {
	var after string
	if err := readCursor(cursor, &after); err != nil {
		return api.Page[TemplateDetail]{}, err
	}
	details, err := s.templateDetails(ctx, caller, "", after, limit+1)
	return pageOf(details, limit, func(last TemplateDetail) any { return last.Name }), err
}

// TemplateDetail describes one of the project's own.
func (s *Service) TemplateDetail(ctx context.Context, caller Caller, name string) (TemplateDetail, error) {
	if !task.ValidName(name) {
		return TemplateDetail{}, noTemplate(name)
	}
	details, err := s.templateDetails(ctx, caller, name, "", 1)
	if len(details) == 0 {
		return TemplateDetail{}, cmp.Or(err, noTemplate(name))
	}
	return details[0], err
}

func (s *Service) templateDetails(ctx context.Context, caller Caller, name, after string, limit int) (details []TemplateDetail, _ error) {
	rows, err := s.store.TemplateSummaries(ctx, caller.Project, name, after, limit)
	for _, row := range rows {
		build, err := s.ownedBuild(ctx, caller.Project, row.Build)
		if api.CodeOf(err) == api.CodeBuildNotFound {
			// It has just been deleted.
			return s.templateDetails(ctx, caller, name, after, limit)
		} else if err != nil {
			return nil, err
		}
		details = append(details, TemplateDetail{row.Name, caller.describeSized(build), row.Builds, row.Sandboxes, row.CreatedAt, row.UpdatedAt, row.LastUsedAt})
	}
	return details, err
}

// describeSized gives a running build the size that it was asked for.
func (c Caller) describeSized(row store.Build) api.Build {
	row.Resources = cmp.Or(row.Resources, row.Spec.Resources)
	return describeBuild(c.censor(row))
}

// Tag names a version.
type Tag = store.Tag

// Tags lists those of one of the project's templates, by name.
func (s *Service) Tags(ctx context.Context, caller Caller, name string) ([]Tag, error) {
	if _, err := s.TemplateDetail(ctx, caller, name); err != nil {
		return nil, err
	}
	return s.store.Tags(ctx, caller.Project, name)
}

// BuildFilter has nil for any.
type BuildFilter = store.BuildFilter

// RequestedBuilds is Builds of one template, without those that only made a version another base.
func (s *Service) RequestedBuilds(ctx context.Context, caller Caller, name string, filter BuildFilter, cursor string, limit int) (api.Page[api.Build], error) {
	before := newest()
	if err := cmp.Or(readCursor(cursor, &before), checkText("the name", name)); err != nil {
		return api.Page[api.Build]{}, err
	}
	rows, err := s.store.RequestedBuilds(ctx, caller.Project, name, filter, before.At, before.ID, limit+1)
	return describePage(rows, limit, buildMoment, caller.describeSized), err
}

// Version finds the build that a create with this template would start from. For one of the hosts' templates, it has only that name.
func (s *Service) Version(ctx context.Context, caller Caller, template string) (api.Build, error) {
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return api.Build{}, err
	}
	if slices.Contains(s.hostTemplates(), template) {
		return api.Build{Template: template}, nil
	}
	parsed, ok := task.ParseTemplate(template)
	if !ok || parsed.Project != "" {
		return api.Build{}, noTemplate(template)
	}
	version, err := s.version(ctx, caller.Project, parsed)
	return describeBuild(version), err
}
