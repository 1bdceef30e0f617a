package e2b

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// envdVersion tells the SDKs which features of the data path they may use.
const envdVersion = "0.6.4"

// statesOf has the states that E2B knows. A sandbox in any other is not found.
var statesOf = map[string][]api.State{
	"running": {api.StateRunning, api.StateWaking},
	"paused":  {api.StatePausing, api.StatePaused, api.StateSuspending, api.StateSuspended, api.StateRestoring},
}

func stateOf(sandbox api.Sandbox) string {
	for name, states := range statesOf {
		if slices.Contains(states, sandbox.State) {
			return name
		}
	}
	return ""
}

type identity struct {
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias,omitempty"`
	SandboxID   string `json:"sandboxID"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	size
}

func identityOf(sandbox api.Sandbox) identity {
	name, _, _ := strings.Cut(strings.ReplaceAll(sandbox.Template, "@", ":"), ":")
	return identity{cmp.Or(name, sandbox.Image), name, sandbox.ID, "yurt", envdVersion, size{sandbox.Resources.VCPUs, sandbox.Resources.MemoryMB}}
}

// handle is all that an SDK needs to work in a sandbox.
type handle struct {
	identity
	AccessToken string `json:"envdAccessToken"`
	// TrafficToken is there even if the ports are public, since the code interpreter's is not.
	TrafficToken string `json:"trafficAccessToken"`
	Domain       string `json:"domain"`
}

func (s *server) handleOf(ctx context.Context, c call, sandbox api.Sandbox) (handle, error) {
	token, err := s.service.StandingToken(ctx, c.caller, sandbox.ID)
	return handle{identityOf(sandbox), token.Secret, token.Ports, s.previews.Host()}, err
}

type listedSandbox struct {
	identity
	State        string            `json:"state"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	DiskSizeMB   int               `json:"diskSizeMB"`
	Metadata     map[string]string `json:"metadata"`
	VolumeMounts []api.Mount       `json:"volumeMounts,omitempty"`
	// Python needs these two, even as nulls.
	PausedRetention *int       `json:"pausedRetentionSeconds"`
	ExpiresAt       *time.Time `json:"expiresAt"`
}

// never is the end of a sandbox with no time to live. Any time zone can be applied to it.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

func listingOf(sandbox api.Sandbox) listedSandbox {
	listed := listedSandbox{
		identity: identityOf(sandbox), State: stateOf(sandbox), StartedAt: sandbox.CreatedAt, EndAt: *cmp.Or(sandbox.ExpiresAt, &never),
		DiskSizeMB: sandbox.Resources.DiskMB, Metadata: sandbox.Metadata, VolumeMounts: sandbox.Volumes,
	}
	if sandbox.State == api.StateSuspended && sandbox.OnExpiry != api.ExpiryDelete {
		listed.EndAt = sandbox.UpdatedAt
	}
	return listed
}

type sandboxDetail struct {
	listedSandbox
	Domain        string `json:"domain"`
	AllowInternet bool   `json:"allowInternetAccess"`
	Network       struct {
		egressView
		ingressOptions
	} `json:"network"`
	Lifecycle struct {
		AutoResume bool   `json:"autoResume"`
		OnTimeout  string `json:"onTimeout"`
	} `json:"lifecycle"`
}

func (s *server) detailOf(sandbox api.Sandbox) sandboxDetail {
	detail := sandboxDetail{listedSandbox: listingOf(sandbox), Domain: s.previews.Host()}
	detail.Network.egressView, detail.AllowInternet = describeEgress(sandbox)
	ports := cmp.Or(sandbox.AllPorts, &api.AllPorts{})
	detail.Network.AllowPublicTraffic, detail.Network.MaskRequestHost = &ports.Public, ports.Host
	detail.Lifecycle.AutoResume, detail.Lifecycle.OnTimeout = sandbox.AutoWake, "kill"
	if sandbox.OnExpiry == api.ExpirySuspend || sandbox.OnExpiry == api.ExpirySuspendDisk {
		detail.Lifecycle.OnTimeout = "pause"
	}
	return detail
}
