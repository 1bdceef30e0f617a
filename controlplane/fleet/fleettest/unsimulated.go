package fleettest

import (
	"context"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

var errNoVM = api.Problemf(api.CodeInvalidRequest, "a simulated host has no VMs")

// unsimulated answers the calls that would need a VM.
type unsimulated struct{}

func (unsimulated) Prime(context.Context, hostapi.Prime) (bool, error) { return false, errNoVM }
func (unsimulated) SetPaused(context.Context, hostapi.Pause) error     { return errNoVM }

func (unsimulated) Capture(context.Context, hostapi.Capture) (hostapi.Snapshot, error) {
	return hostapi.Snapshot{}, errNoVM
}

func (unsimulated) Usage(context.Context, hostapi.Sandbox) (hostapi.Usage, error) {
	return hostapi.Usage{}, errNoVM
}

// Idle finds every sandbox busy.
func (unsimulated) Idle(context.Context, []hostapi.Sandbox) (hostapi.Idleness, error) {
	return nil, nil
}

// archive is a store with nothing in it.
type archive struct{}

func (archive) Fetch(context.Context, hostapi.Transfer) error { return errNoVM }
func (archive) Purge(context.Context, hostapi.Transfer) error { return nil }
func (archive) Collect(context.Context) error                 { return nil }

func (archive) Store(context.Context, hostapi.Transfer) (hostapi.Stored, error) {
	return hostapi.Stored{}, errNoVM
}
