package controlplane

import (
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// usageTimeout is well above what a host waits for a silent guest.
const usageTimeout = 15 * time.Second

// SandboxUsage reads what one of the caller's sandboxes is using. It wakes nothing, and is no activity.
func (s *Service) SandboxUsage(ctx context.Context, caller Caller, id string) (api.SandboxUsage, error) {
	row, err := s.owned(ctx, caller, id)
	usage := api.SandboxUsage{State: row.State, Resources: row.Shape.Resources}
	if err != nil || !row.State.HasVM() {
		return usage, err
	}
	asking, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	measured, err := s.fleet.Slots(row.Host).Usage(asking, row.Ref())
	switch api.CodeOf(err) {
	case api.CodeSandboxNotRunning, api.CodeSandboxParked, api.CodeStaleGeneration:
		// Its VM has just gone, and the record will soon say why.
		return usage, nil
	}
	if err != nil {
		s.log.WarnContext(ctx, "cannot read a sandbox's usage", "sandbox", row.ID, "host", row.Host, "error", err)
		return usage, api.Problemf(api.CodeUnavailable, "host %s did not say what sandbox %s is using; try again shortly", row.Host, row.ID)
	}
	usage.Host, usage.Guest = &measured.Host, measured.Guest
	return usage, nil
}
