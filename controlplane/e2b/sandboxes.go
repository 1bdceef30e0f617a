package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/yurt-sandbox/yurt/api"
)

func (s *server) routeSandboxes() {
	for _, version := range []string{"", "/v2"} {
		s.route("POST "+version+"/sandboxes", "createSandbox", s.create)
		s.route("POST "+version+"/sandboxes/{id}/connect", "wakeSandbox", s.connect)
	}
	s.route("GET /sandboxes", "listSandboxes", s.listRunning, "metadata")
	s.route("GET /v2/sandboxes", "listSandboxes", s.list, "metadata", "state", "order", "startedAfter", "template", "nextToken", "limit")
	s.route("GET /sandboxes/{id}", "getSandbox", func(ctx context.Context, c call) error {
		sandbox, err := s.sandbox(ctx, c)
		return c.answer(http.StatusOK, s.detailOf(sandbox), err)
	})
	s.route("DELETE /sandboxes/{id}", "deleteSandbox", s.kill)
	s.route("POST /sandboxes/{id}/timeout", "updateSandbox", s.setTimeout)
	s.route("POST /sandboxes/{id}/pause", "suspendSandbox", s.pause)
	s.route("POST /sandboxes/{id}/fork", "forkSandbox", s.fork)
	s.route("PUT /sandboxes/{id}/paused-retention", "updateSandbox", func(ctx context.Context, c call) error {
		_, err := s.sandbox(ctx, c)
		return cmp.Or(err, errPausedRetention)
	})
}

// sandbox finds the one in the path, if it is running or paused.
func (s *server) sandbox(ctx context.Context, c call) (api.Sandbox, error) {
	sandbox, err := s.service.Sandbox(ctx, c.caller, c.PathValue("id"))
	if err == nil && stateOf(sandbox) == "" {
		err = notFound(sandbox)
	}
	return sandbox, err
}

func notFound(sandbox api.Sandbox) error {
	return api.Problemf(api.CodeSandboxNotFound, "sandbox %s is %s: %s", sandbox.ID, sandbox.State, cmp.Or(sandbox.Reason, "it is not ready"))
}

// readFor reads the body of a call on a sandbox, and finds that.
func (s *server) readFor(ctx context.Context, c call, into any) (api.Sandbox, error) {
	if err := c.read(into); err != nil {
		return api.Sandbox{}, err
	}
	return s.sandbox(ctx, c)
}

func (s *server) kill(ctx context.Context, c call) error {
	sandbox, err := s.service.Sandbox(ctx, c.caller, c.PathValue("id"))
	if err == nil && sandbox.State == api.StateDeleted {
		err = notFound(sandbox)
	} else if err == nil {
		_, err = s.service.DeleteSandbox(ctx, c.caller, sandbox.ID)
	}
	return c.done(err)
}

func (s *server) setTimeout(ctx context.Context, c call) error {
	var in struct {
		Timeout *int `json:"timeout"`
	}
	sandbox, err := s.readFor(ctx, c, &in)
	if err == nil && in.Timeout == nil {
		err = invalid("timeout is missing")
	}
	ttl, timeoutErr := timeToLive(in.Timeout)
	if err = cmp.Or(err, timeoutErr); err == nil {
		_, err = s.service.UpdateSandbox(ctx, c.caller, sandbox.ID, api.UpdateSandbox{TTLSeconds: &ttl})
	}
	return c.done(err)
}

// connect wakes a paused sandbox with a new timeout, and never shortens that of one which runs.
func (s *server) connect(ctx context.Context, c call) error {
	var in struct {
		size
		Timeout *int  `json:"timeout"`
		Memory  *bool `json:"memory"`
	}
	sandbox, err := s.readFor(ctx, c, &in)
	if sandbox.State == api.StateFailed {
		// The SDKs put their own words in place of a 404's.
		return api.Problemf(api.CodeSandboxNotRunning, "sandbox %s has failed: %s; `yurt wake %[1]s` brings back what was kept of it", sandbox.ID, sandbox.Reason)
	}
	ttl, timeoutErr := timeToLive(in.Timeout)
	resources, sizeErr := in.resources()
	if err = cmp.Or(err, timeoutErr, sizeErr); err != nil {
		return err
	}
	id, paused, reboots := sandbox.ID, stateOf(sandbox) == "paused", isOff(in.Memory)
	had := size{sandbox.Resources.VCPUs, sandbox.Resources.MemoryMB}
	if had != (size{cmp.Or(in.CPUCount, had.CPUCount), cmp.Or(in.MemoryMB, had.MemoryMB)}) && (!paused || !reboots) {
		return unsupported("a new cpuCount or memoryMB for a sandbox that keeps its memory", "pause it, and connect with the action reboot")
	}

	// The REST API's may have no time to live, or a long one, and a connect must not doom it.
	madeHere := sandbox.AllPorts != nil && sandbox.OnExpiry != api.ExpiryDelete
	renew := api.UpdateSandbox{TTLSeconds: &ttl, ExtendOnly: !paused || !madeHere}
	sandbox, err = s.service.UpdateSandbox(ctx, c.caller, id, renew)
	status := http.StatusOK
	if err == nil && paused {
		if status = http.StatusCreated; reboots {
			_, err = s.service.RebootSandbox(ctx, c.caller, id, api.Reboot{Resources: resources})
		} else {
			_, err = s.service.WakeSandbox(ctx, c.caller, id, api.Wake{})
		}
		if renew.ExtendOnly = true; err == nil {
			sandbox, err = s.service.UpdateSandbox(ctx, c.caller, id, renew)
		}
	}
	if err != nil {
		return err
	}
	handle, err := s.handleOf(ctx, c, sandbox)
	return c.answer(status, handle, err)
}

func (s *server) pause(ctx context.Context, c call) error {
	var in struct {
		Memory *bool `json:"memory"`
		// RequireHealthyGuest always holds: a suspend fails if the guest does not answer.
		RequireHealthyGuest bool `json:"requireHealthyGuest"`
	}
	sandbox, err := s.readFor(ctx, c, &in)
	if err == nil && sandbox.State == api.StateSuspended {
		return api.Problemf(api.CodeSandboxSuspended, "sandbox %s is already paused", sandbox.ID)
	} else if err == nil {
		_, err = s.service.SuspendSandbox(ctx, c.caller, sandbox.ID, api.Suspend{DiskOnly: isOff(in.Memory)})
	}
	if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Status == http.StatusConflict {
		// The SDKs take any 409 for "already paused", and raise nothing.
		failed := *problem
		failed.Status = http.StatusUnprocessableEntity
		return &failed
	}
	return c.done(err)
}

func (s *server) fork(ctx context.Context, c call) error {
	in := struct {
		Timeout *int `json:"timeout"`
		Count   int  `json:"count"`
	}{Count: 1}
	if err := c.readOnce(&in); err != nil {
		return err
	}
	parent, err := s.sandbox(ctx, c)
	ttl, timeoutErr := timeToLive(in.Timeout)
	if err = cmp.Or(err, timeoutErr, within("count", in.Count, 1, api.MaxForks)); err != nil {
		return err
	}
	forks, err := s.service.ForkSandbox(ctx, c.caller, parent.ID, api.Fork{Count: in.Count, TTLSeconds: &ttl, InheritCredentials: true})
	if err != nil {
		return err
	}
	handles, err := s.handOver(ctx, c, forks...)
	results := make([]map[string]handle, len(handles))
	for i, made := range handles {
		results[i] = map[string]handle{"sandbox": made}
	}
	return c.answer(http.StatusCreated, results, err)
}
