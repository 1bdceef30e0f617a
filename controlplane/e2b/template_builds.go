package e2b

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	buildFilesPath = "/template-files/"
	maxFreeDiskMB  = 128 << 10
)

type newBuild struct {
	Name          string   `json:"name"`
	Alias         string   `json:"alias"`
	Tags          []string `json:"tags"`
	MinFreeDiskMB int      `json:"minFreeDiskMb"`
	size
}

// draft starts from E2B's default size. Its tags are still E2B's.
func (in newBuild) draft() (controlplane.Draft, error) {
	name, tag, tagged := strings.Cut(strings.ToLower(strings.TrimSpace(cmp.Or(in.Name, in.Alias))), ":")
	if tagged || len(in.Tags) == 0 {
		in.Tags = append(in.Tags, cmp.Or(tag, defaultTemplateTag))
	}
	resources, err := size{cmp.Or(in.CPUCount, 2), cmp.Or(in.MemoryMB, 1024)}.resources()
	draft := controlplane.Draft{Name: name, Tags: standardTags(in.Tags), FreeDiskMB: in.MinFreeDiskMB, Resources: resources}
	if name == "tags" || name == "aliases" {
		return draft, invalid("E2B's routes keep the name %q for themselves; choose another", name)
	}
	return draft, cmp.Or(err, within("minFreeDiskMb", in.MinFreeDiskMB, 0, maxFreeDiskMB))
}

func (s *server) draftBuild(ctx context.Context, c call) error {
	var in newBuild
	if err := c.read(&in); err != nil {
		return err
	}
	draft, err := in.draft()
	if err != nil {
		return err
	}
	tags, names := draft.Tags, []string{draft.Name}
	draft.Tags = yurtTags(tags)
	id, err := s.service.DraftBuild(ctx, c.caller, draft)
	if api.CodeOf(err) == api.CodeNoCapacity {
		// The SDKs would repeat the call, and no host will have grown.
		return invalid("%s", err)
	}
	return c.answer(http.StatusAccepted, map[string]any{
		"templateID": draft.Name, "buildID": controlplane.BuildUUID(id), "public": false, "names": names, "aliases": names, "tags": tags,
	}, err)
}

func (s *server) findBuildFiles(ctx context.Context, c call) error {
	present, ticket, err := s.service.BuildFiles(ctx, c.caller, c.PathValue("hash"))
	link := url.URL{
		Scheme: "http", Host: c.Host, Path: buildFilesPath + ticket.Hash,
		RawQuery: url.Values{"expires": {strconv.FormatInt(ticket.Expiry, 10)}, "signature": {ticket.Pass}}.Encode(),
	}
	if c.TLS != nil || strings.HasPrefix(c.Header.Get("X-Forwarded-Proto"), "https") {
		link.Scheme = "https"
	}
	return c.answer(http.StatusCreated, map[string]any{"present": present, "url": link.String()}, err)
}

func (s *server) admitBuildFiles(r *http.Request) (controlplane.Admission, error) {
	expiry, _ := strconv.ParseInt(r.URL.Query().Get("expires"), 10, 64)
	return s.service.AdmitUpload(r.Context(), controlplane.UploadTicket{Hash: r.PathValue("hash"), Expiry: expiry, Pass: r.URL.Query().Get("signature")})
}

func (s *server) uploadBuildFiles(ctx context.Context, c call) error {
	if c.ContentLength > controlplane.MaxContextBytes {
		return api.Problemf(api.CodeTooLarge, "the files of one copy are over the limit of %d bytes", controlplane.MaxContextBytes)
	}
	return c.done(s.service.UploadBuildFiles(ctx, c.caller, c.PathValue("hash"), edge.SteadyBody(c.w, c.Request)))
}

func (s *server) startBuild(ctx context.Context, c call) error {
	var in templateDefinition
	if err := c.read(&in); err != nil {
		return err
	}
	if in.FromTemplate != "" {
		in.FromTemplate = s.templateMeant(ctx, c, in.FromTemplate)
	}
	start, err := in.translate()
	if err == nil {
		err = s.service.StartBuild(ctx, c.caller, c.templateName(), controlplane.BuildID(c.PathValue("build")), start)
	}
	if err == nil {
		c.w.WriteHeader(http.StatusAccepted)
	}
	return err
}

var buildStatuses = map[api.BuildState]string{
	controlplane.BuildDrafted: "waiting", api.BuildBuilding: "building", api.BuildReady: "ready", api.BuildFailed: "error", api.BuildCancelled: "error",
}

func (s *server) buildStatus(ctx context.Context, c call) error {
	_, limit, err := c.paging()
	skip, skipErr := strconv.ParseUint(cmp.Or(c.URL.Query().Get("logsOffset"), "0"), 10, 63)
	if err != nil || skipErr != nil {
		return cmp.Or(err, invalid("logsOffset must be a count of entries"))
	} else if !c.URL.Query().Has("limit") {
		// Python 2.21.1 reads no further once a build has ended.
		limit = maxPageSize
	}
	build, lines, err := s.service.BuildProgress(ctx, c.caller, c.templateName(), controlplane.BuildID(c.PathValue("build")), int64(skip), limit)
	texts, entries := make([]string, len(lines)), make([]map[string]any, len(lines))
	for i, line := range lines {
		texts[i], entries[i] = line.Text, map[string]any{"timestamp": line.At, "level": "info", "message": line.Text}
	}
	status := map[string]any{"templateID": build.Template, "buildID": controlplane.BuildUUID(build.ID), "status": buildStatuses[build.State], "logs": texts, "logEntries": entries}
	if buildStatuses[build.State] == "error" {
		reason := map[string]string{"message": cmp.Or(build.Error, "the build was cancelled")}
		if step := controlplane.FailedStep(build); step > 0 {
			reason["step"] = strconv.Itoa(step)
		}
		status["reason"] = reason
	}
	return c.answer(http.StatusOK, status, err)
}

type buildSize struct {
	size
	DiskSizeMB  int    `json:"diskSizeMB"`
	EnvdVersion string `json:"envdVersion"`
}

type buildView struct {
	BuildID    string     `json:"buildID"`
	Status     string     `json:"status"`
	Tags       []string   `json:"tags"`
	CreatedAt  time.Time  `json:"createdAt"`
	UpdatedAt  time.Time  `json:"updatedAt"`
	FinishedAt *time.Time `json:"finishedAt,omitempty"`
	buildSize
}

// describeBuild takes all of its template's tags.
func describeBuild(build api.Build, tags []controlplane.Tag) buildView {
	view := buildView{
		BuildID: controlplane.BuildUUID(build.ID), Status: buildStatuses[build.State], Tags: []string{},
		CreatedAt: build.CreatedAt, UpdatedAt: *cmp.Or(build.FinishedAt, &build.CreatedAt), FinishedAt: build.FinishedAt,
		buildSize: buildSize{size{build.Resources.VCPUs, build.Resources.MemoryMB}, build.Resources.DiskMB, envdVersion},
	}
	for _, tag := range shownTags(tags) {
		if tag.Version == build.ID {
			view.Tags = append(view.Tags, tag.Name)
		}
	}
	return view
}
