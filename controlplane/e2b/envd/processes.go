package envd

import (
	"cmp"
	"context"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
)

func (s *server) routeProcesses() {
	streaming(s, processService+"Start", "runCommand", s.start)
	streaming(s, processService+"Connect", "followCommand", s.follow)
	listing(s, processService+"List", "listCommands", "processes", s.listProcesses)
	unary(s, processService+"Update", "resizeTerminal", s.resize)
	unary(s, processService+"SendSignal", "signalCommand", s.signal)
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct {
		Cols uint16 `json:"cols"`
		Rows uint16 `json:"rows"`
	} `json:"size"`
}

func (t *terminal) size() *api.TerminalSize {
	if t == nil {
		return nil
	}
	return &api.TerminalSize{Rows: t.Size.Rows, Columns: t.Size.Cols}
}

type startRequest struct {
	Process processConfig `json:"process"`
	Pty     *terminal     `json:"pty"`
	Tag     string        `json:"tag"`
	// Stdin is open unless it is false.
	Stdin *bool `json:"stdin"`
}

// selection is the part of a request that names a process.
type selection struct {
	Process struct {
		PID uint32 `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

func (s *server) find(ctx context.Context, c call, in selection) (*controlplane.Process, error) {
	return s.service.FindProcess(ctx, c.caller, c.sandbox, agent.Selector{PID: int(in.Process.PID), Tag: in.Process.Tag})
}

// sandboxEnv is given anew to each command, so that it is right after a fork.
func sandboxEnv(sandbox api.Sandbox) map[string]string {
	return map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": sandbox.ID, "E2B_TEMPLATE_ID": cmp.Or(sandbox.Template, sandbox.TemplateVersion)}
}

func (s *server) start(ctx context.Context, c call, in *startRequest, send func(*processMessage) error) error {
	if in.Process.Cmd == "" {
		return invalid("process.cmd must name a program")
	}
	run := api.RunCommand{
		Argv: append([]string{in.Process.Cmd}, in.Process.Args...), Env: in.Process.Envs, Cwd: in.Process.Cwd, User: c.user,
		OpenStdin: in.Stdin == nil || *in.Stdin, Terminal: in.Pty.size(),
	}
	// The guest keeps the limit, which so holds after the caller has gone.
	if deadline, limited := ctx.Deadline(); limited {
		run.TimeoutSeconds = max(time.Until(deadline), time.Millisecond).Seconds()
	}
	out := &output{send: send}
	command, err := s.service.LaunchProcess(ctx, c.caller, c.sandbox, controlplane.Launch{RunCommand: run, Tag: in.Tag, BaseEnv: sandboxEnv}, out)
	if err == nil && command.Reason == api.ReasonTimeout {
		err = errTimedOut
	}
	return out.end(command, err)
}

func (s *server) follow(ctx context.Context, c call, in *selection, send func(*processMessage) error) error {
	process, err := s.find(ctx, c, *in)
	if err != nil {
		return err
	}
	out := &output{send: send}
	return out.end(process.Follow(ctx, out))
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    uint32        `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

func (s *server) listProcesses(ctx context.Context, c call, _ *none, add func(processInfo) error) error {
	return s.service.Processes(ctx, c.caller, c.sandbox, func(p agent.Process) error {
		return add(processInfo{processConfig{p.Argv[0], p.Argv[1:], p.Env, p.Cwd}, uint32(p.PID), p.Tag})
	})
}

type updateRequest struct {
	selection
	Pty *terminal `json:"pty"`
}

func (s *server) resize(ctx context.Context, c call, in *updateRequest) (none, error) {
	process, err := s.find(ctx, c, in.selection)
	if err == nil && in.Pty != nil {
		err = process.Resize(ctx, *in.Pty.size())
	}
	return none{}, err
}

type signalRequest struct {
	selection
	// Signal is an enum, which comes by name or by number.
	Signal any `json:"signal"`
}

func (s *server) signal(ctx context.Context, c call, in *signalRequest) (none, error) {
	var number int
	switch in.Signal {
	case "SIGNAL_SIGKILL", 9.0:
		number = agent.SIGKILL
	case "SIGNAL_SIGTERM", 15.0:
		number = 15
	default:
		return none{}, invalid("signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
	}
	process, err := s.find(ctx, c, in.selection)
	if err == nil {
		err = process.Signal(ctx, number)
	}
	return none{}, err
}
