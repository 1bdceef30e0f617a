package driver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// jobCommandID names a plain job's command within its guest.
const jobCommandID = "main"

const maxReattaches = 5

// runJob starts a plain job's command, or with no config finds it again. It then
// copies the output to Nomad's logs, and ends the slot when the command ends.
func (d *driver) runJob(t *nomadpb.Task, s *slot.Slot, config *task.Config) error {
	if _, following := d.jobs.LoadOrStore(s, true); following {
		return nil
	}
	started := make(chan error, 1)
	go func() {
		defer d.jobs.Delete(s)
		var once sync.Once
		announce := func(err error) { once.Do(func() { started <- err }) }
		status, err := followJob(t, s, config, func() { announce(nil) })
		announce(err)
		exit := slot.Exit{Reason: "the command ended", Code: status.ExitCode, Signal: status.Signal, OOM: status.Reason == agent.OOM}
		if err != nil {
			// If the VM has died, its own account of that is the better one.
			beacon.Wait(context.Background(), s.Done(), time.Second)
			exit = slot.Exit{Reason: "the command was lost: " + err.Error(), Fault: true}
		}
		s.End(exit)
	}()
	err := <-started
	if refusal, ok := errors.AsType[*agent.Error](err); ok {
		return api.Problemf(api.Code(refusal.Code), "%s", refusal.Message)
	}
	return err
}

func followJob(t *nomadpb.Task, s *slot.Slot, config *task.Config, started func()) (agent.Status, error) {
	guest, running := s.Agent()
	if !running {
		return agent.Status{}, errors.New("the VM has ended")
	}
	logs, err := openLogs(t, s.Dir())
	if err != nil {
		return agent.Status{}, err
	}
	defer logs.close()
	if config != nil {
		if err := startLogHolder(logs, s); err != nil {
			return agent.Status{}, fmt.Errorf("hold the task's logs open: %w", err)
		}
	}
	ctx, finished := context.WithCancel(context.Background())
	defer finished()
	go func() {
		// A write to a log that nobody reads must not outlast the VM.
		select {
		case <-s.Done():
			logs.close()
		case <-ctx.Done():
		}
	}()

	failures := 0
	stream := agent.Stream{Output: logs.write, Started: func(agent.Status) error {
		config, failures = nil, 0
		started()
		return nil
	}}
	for {
		var status agent.Status
		if config == nil {
			status, err = guest.Attach(ctx, jobCommandID, logs.offset, stream)
		} else {
			start := startIn(t, append([]string{config.Command}, config.Args...))
			start.ID, start.Cwd = jobCommandID, config.WorkDir
			status, err = guest.Start(ctx, start, nil, stream)
		}
		if err == nil {
			return status, logs.skipTo(status.OutputEnd)
		}
		// A guest that is short of memory can go quiet for a while and come back.
		_, refused := errors.AsType[*agent.Error](err)
		if failures++; refused || errors.Is(err, agent.ErrProtocol) || failures > maxReattaches || s.Exit() != nil {
			return status, err
		}
		beacon.Wait(ctx, s.Done(), time.Second)
	}
}

// startIn runs argv as the task's user, with the task's variables less the tokens
// that Nomad puts there: no credential of the cluster's may enter a guest.
func startIn(t *nomadpb.Task, argv []string) agent.Start {
	env := maps.Clone(t.GetEnv())
	for _, name := range []string{"NOMAD_TOKEN", "VAULT_TOKEN", "CONSUL_TOKEN", "CONSUL_HTTP_TOKEN"} {
		delete(env, name)
	}
	maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasPrefix(name, "NOMAD_TOKEN_") })
	return agent.Start{Argv: argv, Env: env, User: t.GetUser(), Follow: true}
}
