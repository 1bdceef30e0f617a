package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/yurt-sandbox/yurt/api"
)

type newSandbox struct {
	TemplateID    string            `json:"templateID"`
	Timeout       *int              `json:"timeout"`
	CPUCount      int               `json:"cpuCount"`
	MemoryMB      int               `json:"memoryMB"`
	AutoPause     bool              `json:"autoPause"`
	AutoResume    json.RawMessage   `json:"autoResume"`
	Secure        bool              `json:"secure"`
	AllowInternet *bool             `json:"allow_internet_access"`
	Network       egressOptions     `json:"network"`
	Metadata      map[string]string `json:"metadata"`
	EnvVars       map[string]string `json:"envVars"`
	VolumeMounts  []api.Mount       `json:"volumeMounts"`
}

func (s *server) routeSandboxes() {
	s.route("POST /sandboxes", "createSandbox", s.create)
	s.route("POST /v2/sandboxes", "createSandbox", s.create)
	s.route("DELETE /sandboxes/{id}", "deleteSandbox", func(ctx context.Context, c call) error {
		_, err := s.service.DeleteSandbox(ctx, c.caller, c.PathValue("id"))
		return c.done(err)
	})
}

func (s *server) create(ctx context.Context, c call) error {
	var in newSandbox
	if err := c.read(&in); err != nil {
		return err
	}
	create := api.CreateSandbox{
		Template: in.TemplateID, Env: in.EnvVars, Metadata: in.Metadata, TTLSeconds: *cmp.Or(in.Timeout, new(300)), AutoWake: new(false),
		Resources: api.Resources{VCPUs: in.CPUCount, MemoryMB: in.MemoryMB},
	}
	sandbox, err := s.withVolumes(ctx, c, in.VolumeMounts, func(mounts []api.Mount) (api.Sandbox, error) {
		create.Volumes = mounts
		return s.createWithEgress(ctx, c, create, in.Network, in.AllowInternet)
	})
	if err != nil {
		return err
	}
	token, err := s.service.StandingToken(ctx, c.caller, sandbox.ID)
	return c.answer(http.StatusCreated, map[string]string{
		"templateID": sandbox.Template, "sandboxID": sandbox.ID, "clientID": "yurt", "envdVersion": "0.6.4", "envdAccessToken": token.Secret, "domain": s.previews.Host(),
	}, err)
}
