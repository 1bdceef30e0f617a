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

func (m *Manager) living(sandbox hostapi.Sandbox) (*Slot, error) {
	m.mu.Lock()
	s, err := m.held(sandbox)
	m.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, api.Problemf(api.CodeSandboxNotRunning, "its host no longer has it")
	}
	if exit := s.Exit(); exit != nil {
		return nil, api.Problemf(api.CodeSandboxNotRunning, "%s", exit.Reason)
	}
	return s, nil
}
