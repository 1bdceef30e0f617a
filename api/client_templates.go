package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

func buildPath(id string) string { return "/builds/" + url.PathEscape(id) }

func templatePath(name string) string { return "/templates/" + url.PathEscape(name) }

// UploadBuildContext sends a tar, which may be gzipped, for one build to use within an hour.
func (c *Client) UploadBuildContext(ctx context.Context, tar io.Reader) (BuildContext, error) {
	once := *c
	once.Patience = -1
	return exchange[BuildContext](ctx, &once, &request{
		method: http.MethodPost, path: "/build-contexts", header: http.Header{}, stream: func() (io.Reader, int64) { return tar, -1 },
	})
}

// BuildTemplate returns once the build has been recorded. FollowBuild waits for it.
func (c *Client) BuildTemplate(ctx context.Context, build BuildTemplate) (Build, error) {
	return call[Build](ctx, c, http.MethodPost, "/builds", build)
}

// FollowBuild writes a build's whole log as it comes, and returns once the build has
// ended, well or not. After a broken connection it resumes where it was.
func (c *Client) FollowBuild(ctx context.Context, id string, log io.Writer) (build Build, err error) {
	r := &request{method: http.MethodGet, path: buildPath(id) + "/events", header: http.Header{}}
	err = c.readStream(ctx, r, func(id, event string, data []byte, progress func()) error {
		if event != EventError {
			progress()
		}
		switch event {
		case EventStdout:
			r.header.Set("Last-Event-ID", id)
			return new(outputDecoder).pass(data, log)
		case EventExit:
			return with(data, func(ended Build) error { build = ended; return nil })
		case EventError:
			return with(data, func(problem *Problem) error { return problem })
		default:
			return nil
		}
	})
	return build, err
}

// Build describes one build.
func (c *Client) Build(ctx context.Context, id string) (Build, error) {
	return call[Build](ctx, c, http.MethodGet, buildPath(id), nil)
}

// Builds returns one page of a template's builds, or with "" of the project's, newest first.
func (c *Client) Builds(ctx context.Context, template, cursor string) (Page[Build], error) {
	return call[Page[Build]](ctx, c, http.MethodGet, "/builds?"+url.Values{"template": {template}, "cursor": {cursor}}.Encode(), nil)
}

// CancelBuild does nothing to a build that has ended.
func (c *Client) CancelBuild(ctx context.Context, id string) (Build, error) {
	return call[Build](ctx, c, http.MethodPost, buildPath(id)+"/cancel", nil)
}

// DeleteBuild refuses one that is running or has a tag. It leaves a version's sandboxes alone.
func (c *Client) DeleteBuild(ctx context.Context, id string) error {
	return c.remove(ctx, buildPath(id))
}

// ClearBuildCache forgets the project's cached steps.
func (c *Client) ClearBuildCache(ctx context.Context) error {
	return c.remove(ctx, "/build-cache")
}

// Templates lists the project's templates and the hosts'.
func (c *Client) Templates(ctx context.Context) ([]Template, error) {
	return wholeList[Template](ctx, c, "/templates")
}

// Template describes one of the project's templates.
func (c *Client) Template(ctx context.Context, name string) (Template, error) {
	return call[Template](ctx, c, http.MethodGet, templatePath(name), nil)
}

// DeleteTemplate deletes its tags, versions and builds, and leaves its sandboxes alone.
func (c *Client) DeleteTemplate(ctx context.Context, name string) error {
	return c.remove(ctx, templatePath(name))
}

// SetTag makes or moves a tag.
func (c *Client) SetTag(ctx context.Context, template, tag, version string) (Template, error) {
	return call[Template](ctx, c, http.MethodPut, templatePath(template)+"/tags/"+url.PathEscape(tag), Tag{Version: version})
}

// DeleteTag keeps the version.
func (c *Client) DeleteTag(ctx context.Context, template, tag string) error {
	return c.remove(ctx, templatePath(template)+"/tags/"+url.PathEscape(tag))
}

// SetRegistryLogin replaces the project's login for a registry's host.
func (c *Client) SetRegistryLogin(ctx context.Context, host string, login RegistryLogin) (Registry, error) {
	return call[Registry](ctx, c, http.MethodPut, "/registries/"+url.PathEscape(host), login)
}

// Registries lists the project's logins, without their passwords.
func (c *Client) Registries(ctx context.Context) ([]Registry, error) {
	return wholeList[Registry](ctx, c, "/registries")
}

// DeleteRegistryLogin makes later pulls anonymous.
func (c *Client) DeleteRegistryLogin(ctx context.Context, host string) error {
	return c.remove(ctx, "/registries/"+url.PathEscape(host))
}
