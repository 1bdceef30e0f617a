package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	defaultTimeout = 300
	maxTimeout     = 365 * 24 * 60 * 60
)

type size struct {
	CPUCount int `json:"cpuCount"`
	MemoryMB int `json:"memoryMB"`
}

func (z size) resources() (api.Resources, error) {
	return api.Resources{VCPUs: z.CPUCount, MemoryMB: z.MemoryMB}, cmp.Or(within("cpuCount", cmp.Or(z.CPUCount, 1), 1, 32), within("memoryMB", cmp.Or(z.MemoryMB, 128), 128, 262144))
}

type newSandbox struct {
	size
	TemplateID      string `json:"templateID"`
	Timeout         *int   `json:"timeout"`
	AutoPause       bool   `json:"autoPause"`
	AutoPauseMemory *bool  `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	// Secure may be off, but a sandbox's token is all that tells its calls from another's.
	Secure        bool  `json:"secure"`
	AllowInternet *bool `json:"allow_internet_access"`
	Network       struct {
		egressOptions
		ingressOptions
	} `json:"network"`
	Metadata     map[string]string `json:"metadata"`
	EnvVars      map[string]string `json:"envVars"`
	VolumeMounts []api.Mount       `json:"volumeMounts"`

	// SDKs may send these empty.
	MCP             map[string]any `json:"mcp"`
	IAM             map[string]any `json:"iam"`
	PausedRetention *int           `json:"pausedRetentionSeconds"`
}

type ingressOptions struct {
	AllowPublicTraffic   *bool  `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost      string `json:"maskRequestHost,omitempty"`
	HTTPSPorts           []int  `json:"httpsPorts,omitempty"`
	ExposeLocalhostPorts *bool  `json:"exposeLocalhostPorts,omitempty"`
}

var errPausedRetention = unsupported("pausedRetentionSeconds", "the operator's --suspended-retention holds for every paused sandbox")

// translate leaves out the network and the volumes.
func (in newSandbox) translate() (create api.CreateSandbox, _ error) {
	switch {
	case in.MCP != nil:
		return create, unsupported("mcp, the gateway to third parties' MCP servers", "")
	case len(in.IAM) > 0:
		return create, unsupported("iam", "network.rules can add a secret to requests")
	case in.PausedRetention != nil:
		return create, errPausedRetention
	case len(in.Network.HTTPSPorts) > 0:
		return create, unsupported("network.httpsPorts", "have the server speak plain HTTP")
	case isOff(in.Network.ExposeLocalhostPorts):
		return create, unsupported("network.exposeLocalhostPorts being false", "allowPublicTraffic false keeps every port private")
	case len(in.TemplateID) > 256:
		return create, invalid("templateID has over 256 characters")
	}
	create = api.CreateSandbox{
		Template: in.TemplateID, Env: in.EnvVars, Metadata: in.Metadata, OnExpiry: api.ExpiryDeleteAwake, AutoWake: &in.AutoResume.Enabled, IdleTimeoutSeconds: new(0),
		AllPorts: &api.AllPorts{Public: !isOff(in.Network.AllowPublicTraffic), Host: in.Network.MaskRequestHost},
	}
	if in.AutoPause && isOff(in.AutoPauseMemory) {
		create.OnExpiry = api.ExpirySuspendDisk
	} else if in.AutoPause {
		create.OnExpiry = api.ExpirySuspend
	}
	var sizeErr, timeoutErr error
	create.Resources, sizeErr = in.resources()
	create.TTLSeconds, timeoutErr = timeToLive(in.Timeout)
	return create, cmp.Or(sizeErr, timeoutErr, within("the number of volumeMounts", len(in.VolumeMounts), 0, api.MaxVolumes))
}

// timeToLive is at least a second, since Yurt's 0 is for ever.
func timeToLive(timeout *int) (int, error) {
	seconds := *cmp.Or(timeout, new(defaultTimeout))
	return max(1, seconds), within("timeout, in seconds,", seconds, 0, maxTimeout)
}

func within(name string, value, least, most int) error {
	if value < least || value > most {
		return invalid("%s is %d, and must be from %d to %d", name, value, least, most)
	}
	return nil
}

func isOff(option *bool) bool { return option != nil && !*option }

var idempotencyKey = regexp.MustCompile(`^[ -~]{0,255}$`)

// readOnce is read for a call that may have an idempotency key.
func (c *call) readOnce(into any) error {
	if c.caller.IdempotencyKey = c.Header.Get("Idempotency-Key"); !idempotencyKey.MatchString(c.caller.IdempotencyKey) {
		return invalid("Idempotency-Key must be up to 255 printable ASCII characters")
	}
	return c.read(into)
}

func (s *server) create(ctx context.Context, c call) error {
	var in newSandbox
	if err := c.readOnce(&in); err != nil {
		return err
	}
	create, err := in.translate()
	if err != nil {
		return err
	}
	attempt := func(mounts []api.Mount) (api.Sandbox, error) {
		create.Volumes = mounts
		return s.createWithEgress(ctx, c, create, in.Network.egressOptions, in.AllowInternet)
	}
	sandbox, err := s.withVolumes(ctx, c, in.VolumeMounts, attempt)
	if api.CodeOf(err) == api.CodeTemplateNotFound {
		if meant := s.templateMeant(ctx, c, create.Template); meant != create.Template && meant != "" {
			create.Template = meant
			sandbox, err = s.withVolumes(ctx, c, in.VolumeMounts, attempt)
		}
	}
	if err != nil {
		return err
	}
	handles, err := s.handOver(ctx, c, sandbox)
	if err != nil {
		return err
	}
	return c.answer(http.StatusCreated, handles[0], nil)
}

// handOver is for new sandboxes. The SDKs repeat a call that fails retryably, so
// unless that would find the same ones, they are not left behind.
func (s *server) handOver(ctx context.Context, c call, sandboxes ...api.Sandbox) (handles []handle, err error) {
	handles = make([]handle, len(sandboxes))
	for i := 0; i < len(handles) && err == nil; i++ {
		handles[i], err = s.handleOf(ctx, c, sandboxes[i])
	}
	if err == nil || c.caller.IdempotencyKey != "" {
		return handles, err
	}
	c.caller.Async = true
	for _, sandbox := range sandboxes {
		if _, deleteErr := s.service.DeleteSandbox(context.WithoutCancel(ctx), c.caller, sandbox.ID); deleteErr != nil {
			err = errors.Join(api.Problemf(api.CodeInternal, "sandbox %s was made, but could not be handed over; it ends with its timeout", sandbox.ID), err, deleteErr)
		}
	}
	return nil, err
}
