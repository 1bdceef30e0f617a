package e2b

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

// defaultTemplateTag is what a bare name means on E2B. Yurt's own default tag moves with it, and is hidden behind it.
const defaultTemplateTag = "default"

// templateReference spells NAME or NAME:TAG as the service does. A template that lacks E2B's default tag has Yurt's in its place.
func (s *server) templateReference(ctx context.Context, c call, text string) string {
	text = strings.ToLower(strings.TrimSpace(text))
	if name, isDefault := strings.CutSuffix(text, ":"+defaultTemplateTag); isDefault {
		if _, err := s.service.Version(ctx, c.caller, text); api.CodeOf(err) == api.CodeTemplateNotFound {
			return name
		}
	}
	return text
}

func standardTags(tags []string) (standard []string) {
	for _, tag := range tags {
		standard = append(standard, strings.ToLower(strings.TrimSpace(tag)))
	}
	slices.Sort(standard)
	return slices.Compact(standard)
}

// yurtTags are those to move for some of E2B's.
func yurtTags(tags []string) []string {
	if tags = standardTags(tags); slices.Contains(tags, defaultTemplateTag) && !slices.Contains(tags, api.DefaultTag) {
		return append(tags, api.DefaultTag)
	}
	return tags
}

func taggedVersion(tags []controlplane.Tag, name string) string {
	if i := slices.IndexFunc(tags, func(tag controlplane.Tag) bool { return tag.Name == name }); i >= 0 {
		return tags[i].Version
	}
	return ""
}

func shownTags(tags []controlplane.Tag) []controlplane.Tag {
	shadow := taggedVersion(tags, defaultTemplateTag)
	return slices.DeleteFunc(slices.Clone(tags), func(tag controlplane.Tag) bool { return tag.Name == api.DefaultTag && tag.Version == shadow })
}

func (s *server) listTags(ctx context.Context, c call) error {
	tags, err := s.service.Tags(ctx, c.caller, c.templateName())
	return answerPage(c, api.Page[controlplane.Tag]{Items: shownTags(tags)}, err, func(tag controlplane.Tag) map[string]any {
		return map[string]any{"tag": tag.Name, "buildID": controlplane.BuildUUID(tag.Version), "createdAt": tag.MovedAt.UTC()}
	})
}

func (s *server) assignTags(ctx context.Context, c call) error {
	var in struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := c.read(&in); err != nil {
		return err
	} else if len(in.Tags) == 0 {
		return invalid("give at least one tag")
	}
	version, err := s.service.Version(ctx, c.caller, s.templateReference(ctx, c, in.Target))
	if err == nil {
		err = s.service.SetTags(ctx, c.caller, version.Template, yurtTags(in.Tags), version.ID)
	}
	return c.answer(http.StatusCreated, map[string]any{"buildID": controlplane.BuildUUID(version.ID), "tags": standardTags(in.Tags)}, err)
}

// removeTags passes over a tag that the template does not have.
func (s *server) removeTags(ctx context.Context, c call) error {
	var in struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := c.read(&in); err != nil {
		return err
	}
	name, doomed := strings.ToLower(in.Name), standardTags(in.Tags)
	tags, err := s.service.Tags(ctx, c.caller, name)
	if len(shownTags(tags)) < len(tags) {
		doomed = yurtTags(slices.DeleteFunc(doomed, func(tag string) bool { return tag == api.DefaultTag }))
	}
	for _, tag := range tags {
		if err == nil && slices.Contains(doomed, tag.Name) {
			err = s.service.DeleteTag(ctx, c.caller, name, tag.Name)
		}
	}
	return c.done(err)
}
