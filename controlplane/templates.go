package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	maxTags  = 256
	nameRule = "must be lowercase letters, digits, dots, dashes and underscores, and start with a letter or a digit"
)

func checkName(what, name string) error {
	if !task.ValidName(name) {
		return invalid("%s %.64q %s", what, name, nameRule)
	}
	return nil
}

// hostTemplates lists those that are installed on any host, in order.
func (s *Service) hostTemplates() []string { return slices.Clone(s.fleet.Roster().Templates) }

// Templates lists the project's templates, and then the hosts'.
func (s *Service) Templates(ctx context.Context, caller Caller) ([]api.Template, error) {
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return nil, err
	}
	templates, err := s.store.Templates(ctx, caller.Project, "")
	for _, name := range s.hostTemplates() {
		templates = append(templates, api.Template{Name: name, Shared: true, Tags: map[string]string{}})
	}
	return templates, err
}

// Template describes one of the project's templates.
func (s *Service) Template(ctx context.Context, caller Caller, name string) (api.Template, error) {
	if !task.ValidName(name) {
		return api.Template{}, noTemplate(name)
	}
	found, err := s.store.Templates(ctx, caller.Project, name)
	if err == nil && len(found) == 0 {
		err = noTemplate(name)
	}
	if err != nil {
		return api.Template{}, err
	}
	return found[0], nil
}

func noTemplate(name string) error {
	return api.Problemf(api.CodeTemplateNotFound, "this project has no template %.200q", name)
}

// SetTag makes or moves a tag. Its pools follow within moments, and no create waits for that.
func (s *Service) SetTag(ctx context.Context, caller Caller, name, tag, version string) (api.Template, error) {
	template, err := s.Template(ctx, caller, name)
	switch {
	case err != nil:
	case len(template.Tags) >= maxTags && template.Tags[tag] == "":
		err = api.Problemf(api.CodeTooLarge, "template %q has %d tags; delete one", name, maxTags)
	default:
		err = errors.Join(checkName("the tag", tag), checkName("the version", version))
	}
	if err == nil {
		err = s.store.SetTag(ctx, caller.by(), name, tag, version)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) {
		err = api.Problemf(api.CodeBuildNotFound, "template %q has no version %q", name, version)
	}
	if err != nil {
		return api.Template{}, err
	}
	_ = s.store.Nudge(ctx)
	return s.Template(ctx, caller, name)
}

// SetTags is SetTag for several, of which it moves none if one is malformed.
func (s *Service) SetTags(ctx context.Context, caller Caller, name string, tags []string, version string) error {
	if len(tags) > maxTags {
		return api.Problemf(api.CodeTooLarge, "a template can have %d tags", maxTags)
	}
	err := s.checkBuildNames(name, tags)
	for _, tag := range tags {
		if err == nil {
			_, err = s.SetTag(ctx, caller, name, tag, version)
		}
	}
	return err
}

// DeleteTag keeps the version that it named.
func (s *Service) DeleteTag(ctx context.Context, caller Caller, name, tag string) error {
	err := store.ErrNotFound
	if task.ValidName(name) && task.ValidName(tag) {
		err = s.store.DeleteTag(ctx, caller.by(), name, tag)
	}
	if errors.Is(err, store.ErrNotFound) {
		return noTemplate(name + ":" + tag)
	}
	return err
}

// IsSnapshotID reports whether a create would take this template for a snapshot.
func IsSnapshotID(template string) bool { return snapshotID.MatchString(template) }

// DeleteTemplate cancels its builds, and leaves its data for as long as a sandbox needs it.
func (s *Service) DeleteTemplate(ctx context.Context, caller Caller, name string) error {
	if !task.ValidName(name) {
		return noTemplate(name)
	}
	err := s.cancelBuilds(ctx, caller, "", name)
	if err == nil {
		err = s.store.DeleteTemplate(ctx, caller.by(), name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return noTemplate(name)
	} else if errors.Is(err, store.ErrConflict) {
		return api.Problemf(api.CodeUnavailable, "template %q was tagged during this call; try again", name)
	}
	return err
}

// version finds what a name means in a project, and lists the choices if it means nothing.
func (s *Service) version(ctx context.Context, project store.ProjectID, t task.Template) (store.Build, error) {
	version, err := s.store.Version(ctx, project, t)
	if id := BuildID(t.Tag); errors.Is(err, store.ErrNotFound) && id != t.Tag {
		// E2B's way to name a version.
		version, err = s.store.Version(ctx, project, task.Template{Name: t.Name, Version: id})
	}
	if !errors.Is(err, store.ErrNotFound) {
		return version, err
	}
	t.Project = ""
	return version, s.unknownTemplate(ctx, project, strings.TrimSuffix(t.String(), ":"+api.DefaultTag))
}

func (s *Service) unknownTemplate(ctx context.Context, project store.ProjectID, asked string) error {
	names := s.hostTemplates()
	own, err := s.store.Templates(ctx, project, "")
	if err != nil {
		return err
	}
	for _, template := range own {
		for tag := range template.Tags {
			names = append(names, template.Name+":"+tag)
		}
	}
	slices.Sort(names)
	return api.Problemf(api.CodeTemplateNotFound, "there is no template %q; the templates are: %.1000s", asked, strings.Join(names, ", "))
}
