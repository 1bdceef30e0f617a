package controlplane

import (
	"context"
	"errors"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// guestPatience covers a restart of the gateway, the driver or the Nomad client,
// even one that comes just before a keepalive is due.
const guestPatience = 30*time.Second + agent.KeepaliveInterval

const pausedPollInterval = 500 * time.Millisecond

// refusals are the only codes that a guest may put in an answer.
var refusals = map[agent.Code]api.Code{
	agent.CodeInvalid:            api.CodeInvalidRequest,
	agent.CodeCommandNotFound:    api.CodeCommandNotFound,
	agent.CodeExecutableNotFound: api.CodeExecutableNotFound,
	agent.CodeCwdNotFound:        api.CodeCwdNotFound,
	agent.CodeUserNotFound:       api.CodeUserNotFound,
	agent.CodeStartFailed:        api.CodeCommandStartFailed,
	agent.CodeTooManyCommands:    api.CodeTooManyCommands,
	agent.CodeStdinClosed:        api.CodeStdinClosed,
	agent.CodeStdinFull:          api.CodeStdinFull,
	agent.CodeFileNotFound:       api.CodeFileNotFound,
	agent.CodeFileExists:         api.CodeFileExists,
	agent.CodeFileChanged:        api.CodeFileChanged,
	agent.CodeWrongFileType:      api.CodeWrongFileType,
	agent.CodeDirectoryNotEmpty:  api.CodeDirectoryNotEmpty,
	agent.CodeFileRefused:        api.CodeFileRefused,
	agent.CodeNoSpace:            api.CodeNoSpace,
	agent.CodeTooManyTransfers:   api.CodeTooManyTransfers,
}

// guest is one request's dealings with a running sandbox's agent.
type guest struct {
	service *Service
	row     store.Sandbox
	// rouse is what the call does on finding the sandbox asleep.
	rouse func(context.Context, store.Sandbox) (store.Sandbox, error)
	// heardAt is when the guest last showed life, or when the request began.
	heardAt time.Time
	// keepalive, if set, tells the caller that it is still being waited for.
	keepalive func() error
	// attached is set once the guest has confirmed the command that the call follows.
	attached bool
	// endsWithSleep ends an attached call when the sandbox is put to sleep on purpose.
	endsWithSleep bool
}

// callerError marks a failure on the caller's side, which no retry mends.
type callerError struct{ error }

func (e callerError) Unwrap() error { return e.error }

func (s *Service) guest(ctx context.Context, caller Caller, id string) (*guest, error) {
	rouse := s.rouse
	if caller.Watching {
		rouse = leaveAsleep
	}
	row, err := s.owned(ctx, caller, id)
	if err == nil {
		row, err = rouse(ctx, row)
	}
	return &guest{service: s, row: row, heardAt: time.Now(), rouse: rouse}, err
}

// leaveAsleep stands in for rouse.
func leaveAsleep(_ context.Context, row store.Sandbox) (store.Sandbox, error) {
	switch goal := goalOf(row); {
	case row.State == api.StateRunning:
		return row, nil
	case goal == api.StatePaused:
		return row, api.Problemf(api.CodeSandboxPaused, "sandbox %s is paused, and this call does not wake it", row.ID)
	case goal == api.StateSuspended:
		return row, api.Problemf(api.CodeSandboxSuspended, "sandbox %s is suspended, and this call does not wake it", row.ID)
	default:
		return row, notRunning(row)
	}
}

// call repeats try, as every agent call can be, until the guest answers it or the
// sandbox is known to have stopped running.
func (g *guest) call(ctx context.Context, try func(agent.Client) error) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := try(g.service.fleet.Agent(g.row.Host, g.row.Ref()))
		refusal, refused := errors.AsType[*agent.Error](err)
		_, callersFault := errors.AsType[callerError](err)
		switch {
		case err == nil || callersFault || ctx.Err() != nil:
			return err
		case refused && refusals[refusal.Code] != "":
			return api.Problemf(refusals[refusal.Code], "%s", refusal.Message)
		case refused || errors.Is(err, agent.ErrProtocol):
			return api.Problemf(api.CodeGuestFault, "the sandbox's agent failed: %v", err)
		case api.CodeOf(err) == api.CodeSandboxParked:
			_ = g.service.unpark(ctx, g.row.Ref(), err.Error())
		case api.CodeOf(err) == api.CodeSandboxNotRunning:
			// The host has said so, and the comparison with it need not be waited for.
			_ = g.service.markLost(ctx, store.Placement{Sandbox: g.row.Ref(), State: api.StateRunning}, err.Error())
		}
		if err := g.awaitRunning(ctx); err != nil {
			return err
		}
		if time.Since(g.heardAt) > guestPatience || !beacon.Sleep(ctx, pause) {
			g.service.log.WarnContext(ctx, "cannot reach a guest", "sandbox", g.row.ID, "host", g.row.Host, "error", err)
			return api.Problemf(api.CodeUnavailable, "sandbox %s cannot be reached on host %s; its commands may still be running", g.row.ID, g.row.Host)
		}
	}
}

// awaitRunning sits out a pause or a suspend. A stream that was open does not wake a
// sandbox that was put to sleep on purpose, or none could be left open across that.
func (g *guest) awaitRunning(ctx context.Context) error {
	for told := time.Now(); ; {
		row, err := g.service.store.Sandbox(ctx, g.row.ID)
		if err != nil {
			return ctx.Err()
		}
		if !g.attached || row.Plan.Idle && row.AutoWake {
			if roused, err := g.rouse(ctx, row); err == nil {
				row = roused
			} else if !g.attached {
				return err
			}
		}
		switch {
		case row.Epoch != g.row.Epoch:
			return api.Problemf(api.CodeSandboxNotRunning, "sandbox %s lost its commands during this call: %s", row.ID, row.Reason)
		case row.State == api.StateRunning:
			if row.Step != g.row.Step {
				g.row, g.heardAt = row, time.Now()
			}
			return nil
		case g.endsWithSleep && (goalOf(row) == api.StatePaused || goalOf(row) == api.StateSuspended):
			return api.Problemf(api.CodeSandboxSuspended, "sandbox %s was %s during this call", row.ID, goalOf(row))
		case !row.State.HasVM() && row.State != api.StateSuspended && row.State != api.StateRestoring:
			return notRunning(row)
		case g.keepalive != nil && time.Since(told) > agent.KeepaliveInterval:
			if told = time.Now(); g.keepalive() != nil {
				return context.Canceled
			}
		}
		if g.heardAt = time.Now(); !beacon.Sleep(ctx, pausedPollInterval) {
			return context.Cause(ctx)
		}
	}
}
