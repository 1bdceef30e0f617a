package e2b

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// A template's id is its name.
func (s *server) routeTemplates() {
	s.route("POST /v3/templates", "buildTemplate", s.draftBuild)
	s.route("GET /templates/{template}/files/{hash}", "uploadBuildContext", s.findBuildFiles)
	s.routePass("PUT "+buildFilesPath+"{hash}", s.admitBuildFiles, s.uploadBuildFiles, "expires", "signature")
	s.route("POST /v2/templates/{template}/builds/{build}", "buildTemplate", s.startBuild)
	s.route("GET /templates/{template}/builds/{build}/status", "followBuild", s.buildStatus, "logsOffset", "limit")

	s.route("GET /templates", "listTemplates", s.listAllTemplates)
	s.route("GET /v2/templates", "listTemplates", s.listTemplates, "nextToken", "limit")
	s.route("GET /templates/{template}", "getTemplate", s.getTemplateWithBuilds, "nextToken", "limit")
	s.route("GET /v2/templates/{template}", "getTemplate", s.getTemplate)
	s.route("GET /templates/{template}/{part}", "getTemplate", s.getTemplatePart, "nextToken", "limit", "statuses", "tags")
	s.route("DELETE /templates/{template}", "deleteTemplate", s.deleteTemplate)
	s.route("POST /templates/tags", "setTag", s.assignTags)
	s.route("DELETE /templates/tags", "deleteTag", s.removeTags)

}

// templateName is the path's, in lower case since E2B's names ignore case.
func (c call) templateName() string { return strings.ToLower(c.PathValue("template")) }

// templateMeant is the id of the snapshot with this name, unless a template has exactly that. Otherwise it is templateReference.
func (s *server) templateMeant(ctx context.Context, c call, text string) string {
	if _, err := s.service.Version(ctx, c.caller, strings.TrimSuffix(text, ":"+defaultTemplateTag)); api.CodeOf(err) == api.CodeTemplateNotFound {
		if id, ok := s.snapshotCalled(ctx, c, text); ok {
			return id
		}
	}
	return s.templateReference(ctx, c, text)
}

// getTemplatePart tells apart three routes that overlap, which a ServeMux refuses.
func (s *server) getTemplatePart(ctx context.Context, c call) error {
	switch part := c.PathValue("part"); {
	case c.templateName() == "aliases":
		return s.findAlias(ctx, c, part)
	case part == "tags":
		return s.listTags(ctx, c)
	case part == "builds":
		return s.listBuilds(ctx, c)
	default:
		return unsupported("E2B's route GET "+c.URL.Path, "")
	}
}

// findAlias finds only what a sandbox can be made from, so a name whose builds have all failed does not exist.
func (s *server) findAlias(ctx context.Context, c call, alias string) error {
	alias = s.templateMeant(ctx, c, alias)
	version, err := s.service.Version(ctx, c.caller, alias)
	name, shared := version.Template, err == nil && version.ID == ""
	if controlplane.IsSnapshotID(alias) {
		name = alias
		_, err = s.service.Snapshot(ctx, c.caller, alias)
	} else if api.CodeOf(err) == api.CodeTemplateNotFound && !strings.Contains(alias, ":") {
		// It may have only other tags.
		name = alias
		_, err = s.service.Template(ctx, c.caller, alias)
	}
	return c.answer(http.StatusOK, map[string]any{"templateID": name, "public": shared}, err)
}

func (s *server) deleteTemplate(ctx context.Context, c call) error {
	name := strings.TrimSuffix(s.templateMeant(ctx, c, c.PathValue("template")), ":"+defaultTemplateTag)
	switch {
	case controlplane.IsSnapshotID(name):
		if err := c.caller.May("deleteSnapshot", ""); err != nil {
			return err
		}
		return c.done(s.service.DeleteSnapshot(ctx, c.caller, name))
	case strings.Contains(name, ":"):
		if _, err := s.service.Version(ctx, c.caller, name); err != nil {
			return err
		}
		return invalid("%.200q has a tag; remove the tag, or delete the whole template by its name", name)
	default:
		return c.done(s.service.DeleteTemplate(ctx, c.caller, name))
	}
}

// templateView has the fields of every version of E2B's description.
type templateView struct {
	TemplateID    string      `json:"templateID"`
	Aliases       []string    `json:"aliases"`
	Names         []string    `json:"names"`
	Public        bool        `json:"public"`
	IsDefault     bool        `json:"isDefault"`
	BuildID       string      `json:"buildID"`
	BuildStatus   string      `json:"buildStatus"`
	BuildCount    int         `json:"buildCount"`
	SpawnCount    int         `json:"spawnCount"`
	CreatedBy     *struct{}   `json:"createdBy"`
	CreatedAt     time.Time   `json:"createdAt"`
	UpdatedAt     time.Time   `json:"updatedAt"`
	LastSpawnedAt *time.Time  `json:"lastSpawnedAt"`
	DefaultBuild  *buildView  `json:"defaultBuild,omitempty"`
	Builds        []buildView `json:"builds,omitzero"`
	buildSize
}

func describeTemplate(template controlplane.TemplateDetail) templateView {
	build, names := describeBuild(template.Build, nil), []string{template.Name}
	return templateView{
		TemplateID: template.Name, Aliases: names, Names: names, BuildID: build.BuildID, BuildStatus: build.Status, buildSize: build.buildSize,
		BuildCount: template.Builds, SpawnCount: template.Sandboxes, CreatedAt: template.CreatedAt.UTC(), UpdatedAt: template.UpdatedAt.UTC(), LastSpawnedAt: template.LastUsedAt,
	}
}

func (s *server) listTemplates(ctx context.Context, c call) error {
	cursor, limit, err := c.paging()
	if err != nil {
		return err
	}
	page, err := s.service.TemplateDetails(ctx, c.caller, cursor, limit)
	return answerPage(c, page, err, describeTemplate)
}

func (s *server) listAllTemplates(ctx context.Context, c call) error {
	all, err := everyPage(func(cursor string) (api.Page[controlplane.TemplateDetail], error) {
		return s.service.TemplateDetails(ctx, c.caller, cursor, maxPageSize)
	})
	return answerPage(c, all, err, describeTemplate)
}

// everyPage is for the lists that E2B does not divide.
func everyPage[T any](next func(cursor string) (api.Page[T], error)) (all api.Page[T], _ error) {
	for cursor := new(""); cursor != nil; {
		page, err := next(*cursor)
		if err != nil {
			return all, err
		}
		all.Items, cursor = append(all.Items, page.Items...), page.NextCursor
	}
	return all, nil
}

func (s *server) getTemplate(ctx context.Context, c call) error {
	template, err := s.service.TemplateDetail(ctx, c.caller, c.templateName())
	if err != nil {
		return err
	}
	tags, err := s.service.Tags(ctx, c.caller, template.Name)
	view := describeTemplate(template)
	if taggedVersion(tags, api.DefaultTag) == template.Build.ID {
		view.DefaultBuild = new(describeBuild(template.Build, tags))
	}
	return c.answer(http.StatusOK, view, err)
}

func (s *server) getTemplateWithBuilds(ctx context.Context, c call) error {
	template, err := s.service.TemplateDetail(ctx, c.caller, c.templateName())
	if err != nil {
		return err
	}
	view := describeTemplate(template)
	view.Builds, err = s.pageOfBuilds(ctx, c)
	return c.answer(http.StatusOK, view, err)
}

func (s *server) listBuilds(ctx context.Context, c call) error {
	builds, err := s.pageOfBuilds(ctx, c)
	return c.answer(http.StatusOK, builds, err)
}

// pageOfBuilds also sets the header for the next.
func (s *server) pageOfBuilds(ctx context.Context, c call) ([]buildView, error) {
	cursor, limit, pagingErr := c.paging()
	tags, err := s.service.Tags(ctx, c.caller, c.templateName())
	filter, filterErr := buildFilter(c.URL.Query()["statuses"], c.URL.Query()["tags"], tags)
	if err := cmp.Or(pagingErr, err, filterErr); err != nil {
		return nil, err
	}
	page, err := s.service.RequestedBuilds(ctx, c.caller, c.templateName(), filter, cursor, limit)
	builds := make([]buildView, len(page.Items))
	for i, build := range page.Items {
		builds[i] = describeBuild(build, tags)
	}
	if page.NextCursor != nil {
		c.w.Header().Set("X-Next-Token", *page.NextCursor)
	}
	return builds, err
}

// buildFilter takes lists with commas.
func buildFilter(statuses, wanted []string, tags []controlplane.Tag) (filter controlplane.BuildFilter, _ error) {
	for _, list := range statuses {
		for status := range strings.SplitSeq(list, ",") {
			before := len(filter.States)
			for state, its := range buildStatuses {
				if its == status {
					filter.States = append(filter.States, string(state))
				}
			}
			if len(filter.States) == before {
				return filter, invalid("%.64q is not the status of a build", status)
			}
		}
	}
	for _, list := range wanted {
		for tag := range strings.SplitSeq(strings.ToLower(list), ",") {
			filter.IDs = append(filter.IDs, taggedVersion(tags, tag))
		}
	}
	return filter, nil
}
