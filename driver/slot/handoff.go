package slot

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Dial implements hostapi.Guests.
func (m *Manager) Dial(ctx context.Context, sandbox hostapi.Sandbox) (hostapi.Link, error) {
	s, err := m.living(sandbox)
	if err != nil {
		return hostapi.Link{}, err
	}
	return s.machine().Link(ctx)
}

// Tap implements hostapi.Guests.
func (m *Manager) Tap(_ context.Context, sandbox hostapi.Sandbox) (hostapi.Tap, error) {
	s, err := m.living(sandbox)
	if err != nil {
		return hostapi.Tap{}, err
	}
	return s.machine().Tap()
}

// holding returns the sandbox's slot, even if that has ended.
func (m *Manager) holding(sandbox hostapi.Sandbox) (*Slot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, err := m.held(sandbox)
	if s == nil && err == nil {
		err = api.Problemf(api.CodeSandboxNotRunning, "its host no longer has it")
	}
	return s, err
}

func (m *Manager) living(sandbox hostapi.Sandbox) (*Slot, error) {
	s, err := m.holding(sandbox)
	if err != nil {
		return nil, err
	}
	if exit := s.Exit(); exit != nil {
		return nil, exit.problem()
	}
	if s.machine() == nil {
		return nil, api.Problemf(api.CodeUnavailable, "its VM is still starting; try again shortly")
	}
	return s, nil
}

func (e Exit) problem() error {
	if e.Parked {
		return api.Problemf(api.CodeSandboxParked, "%s", e.Reason)
	}
	return api.Problemf(api.CodeSandboxNotRunning, "%s", e.Reason)
}
