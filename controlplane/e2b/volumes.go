package e2b

import (
	"context"
	"net/http"
	"path"
	"regexp"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
)

var volumeName = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,127}$`)

func (s *server) routeVolumes() {
	s.route("POST /volumes", "createVolume", s.createVolume)
	s.route("GET /volumes", "listVolumes", func(ctx context.Context, c call) error {
		all, err := everyPage(func(cursor string) (api.Page[controlplane.VolumeRef], error) {
			return s.service.VolumeRefs(ctx, c.caller, cursor, maxPageSize)
		})
		return answerPage(c, all, err, describeVolume)
	})
	s.route("GET /volumes/{volume}", "getVolume", func(ctx context.Context, c call) error {
		volume, err := s.service.OpenVolume(ctx, c.caller, c.PathValue("volume"))
		return c.answer(http.StatusOK, describeVolume(volume), err)
	})
	s.route("DELETE /volumes/{volume}", "deleteVolume", func(ctx context.Context, c call) error {
		return c.done(s.service.DeleteVolumeByID(ctx, c.caller, c.PathValue("volume")))
	})
	s.routeVolumeContent()
}

type volumeView struct {
	ID    string `json:"volumeID"`
	Name  string `json:"name"`
	Token string `json:"token,omitempty"`
}

func describeVolume(volume controlplane.VolumeRef) volumeView { return volumeView(volume) }

func (s *server) createVolume(ctx context.Context, c call) error {
	var in struct {
		Name string `json:"name"`
	}
	if err := c.read(&in); err != nil {
		return err
	} else if !volumeName.MatchString(in.Name) {
		return invalid("a volume's name must be 1 to 128 letters, digits, dashes, underscores and dots, and not start with a dot")
	}
	volume, err := s.service.CreateOpenVolume(ctx, c.caller, in.Name)
	return c.answer(http.StatusCreated, describeVolume(volume), err)
}

// withVolumes makes the sandbox by calling create, with its volumes.
func (s *server) withVolumes(ctx context.Context, c call, mounts []api.Mount, create func([]api.Mount) (api.Sandbox, error)) (api.Sandbox, error) {
	for i, mount := range mounts {
		if len(mount.Name) > 128 || len(mount.Path) > 1024 {
			return api.Sandbox{}, invalid("a volume's name can have 128 bytes, and its path 1024")
		}
		mounts[i].Path = path.Clean(mount.Path)
	}
	sandbox, err := create(mounts)
	if api.CodeOf(err) == api.CodeVolumeInUse {
		return sandbox, api.Problemf(api.CodeVolumeInUse, "%s; on Yurt, two sandboxes cannot share a volume", err)
	} else if err != nil || sandbox.State != api.StateRunning {
		// A repeat may find it in any state.
		return sandbox, err
	}
	if err = s.service.ShareVolumes(ctx, c.caller, sandbox); err != nil && c.caller.IdempotencyKey == "" {
		// The caller can never learn its id. If this fails too, its timeout ends it.
		_, _ = s.service.DeleteSandbox(context.WithoutCancel(ctx), c.caller, sandbox.ID)
	}
	return sandbox, err
}
