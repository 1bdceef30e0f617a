package process

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/output"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/dev/yurt"

// plan is a request resolved against the guest's files.
type plan struct {
	executable string
	argv, env  []string
	cwd        string
	account    Account
}

func (t *Table) spawn(spec agent.Start, stdin []byte) (*Command, error) {
	plan, err := t.resolve(spec)
	if err != nil {
		return nil, err
	}
	streams, err := openStreams(spec, len(stdin) > 0, plan.account)
	if err != nil {
		return nil, agent.Errorf(agent.CodeStartFailed, "cannot open the command's streams: %v", err)
	}
	defer streams.closeChildEnds()

	var pid int
	var exited <-chan syscall.WaitStatus
	started := time.Now()
	group, err := t.cgroups.use(func(group *cgroup) (err error) {
		pid, exited, err = t.reaper.start(plan.executable, plan.argv, &syscall.ProcAttr{
			Dir:   plan.cwd,
			Env:   plan.env,
			Files: []uintptr{streams.child[0].Fd(), streams.child[1].Fd(), streams.child[2].Fd()},
			Sys: &syscall.SysProcAttr{
				Setsid:      true,
				Setctty:     spec.Terminal,
				Credential:  &plan.account.Credential,
				UseCgroupFD: true,
				CgroupFD:    group.fd,
			},
		})
		return plan.explain(err)
	})
	if err != nil {
		streams.closeOwnEnds()
		return nil, err
	}
	command := &Command{
		Log:     output.NewLog(t.outputLimit),
		id:      spec.ID,
		streams: streams,
		input:   startInput(streams, stdin, spec.OpenStdin || spec.Terminal),
		exited:  exited,
		started: started,
		cgroup:  group,
		status:  agent.Status{ID: spec.ID, Summary: summarize(spec), Terminal: spec.Terminal, PID: pid, StartedAt: started.UnixNano()},
	}
	command.process.Store(record(pid, plan.argv, spec))
	return command, nil
}

func (t *Table) resolve(spec agent.Start) (plan, error) {
	account, err := LookupAccount(spec.User)
	if err != nil {
		return plan{}, err
	}
	env := map[string]string{"PATH": defaultPath, "HOME": account.Home, "USER": account.Name, "LOGNAME": account.Name, "LANG": "C.UTF-8"}
	if spec.Terminal {
		env["TERM"] = "xterm-256color"
	}
	maps.Copy(env, template.Env)
	for name, value := range t.defaults {
		if template.Env[name] == "" {
			env[name] = value
		}
	}
	maps.Copy(env, spec.BaseEnv)
	maps.Copy(env, t.env)
	maps.Copy(env, spec.Env)

	p := plan{argv: spec.Argv, account: account}
	for name, value := range env {
		p.env = append(p.env, name+"="+value)
	}
	if spec.FromHome && spec.Cwd != "" {
		spec.Cwd = account.fromHome(spec.Cwd)
	}
	if p.cwd, err = workingDirectory(spec.Cwd, account.Start()); err != nil {
		return plan{}, err
	}
	if spec.Shell != "" {
		p.argv = []string{shell(), "-c", spec.Shell}
	}
	if len(p.argv) == 0 {
		return plan{}, agent.Errorf(agent.CodeInvalid, "the command is empty")
	}
	p.executable, err = findExecutable(p.argv[0], p.cwd, env["PATH"])
	return p, err
}

func workingDirectory(asked, start string) (string, error) {
	if !isDirectory(start) {
		start = "/"
	}
	if asked == "" {
		return start, nil
	}
	dir := relativeTo(start, asked)
	if !isDirectory(dir) {
		return "", agent.Errorf(agent.CodeCwdNotFound, "the working directory %q is not a folder in the sandbox; create it first", dir)
	}
	return dir, nil
}

func shell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func findExecutable(name, cwd, searchPath string) (string, error) {
	if strings.Contains(name, "/") {
		path := relativeTo(cwd, name)
		if _, err := os.Stat(path); err != nil {
			return "", agent.Errorf(agent.CodeExecutableNotFound, "the executable %q does not exist in the sandbox", path)
		}
		return path, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(relativeTo(cwd, dir), name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", agent.Errorf(agent.CodeExecutableNotFound, "the executable %q is not on the sandbox's PATH (%s)", name, searchPath)
}

func relativeTo(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// explain turns the kernel's terse answers to exec into their usual causes.
func (p plan) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EAGAIN):
		return agent.Errorf(agent.CodeTooManyCommands, "the sandbox has reached its limit of processes and threads; kill a command")
	case errors.Is(err, syscall.ENOENT):
		return agent.Errorf(agent.CodeExecutableNotFound, "%q needs an interpreter or loader that the sandbox lacks; check its #! line", p.executable)
	case errors.Is(err, syscall.EACCES):
		return agent.Errorf(agent.CodeStartFailed, "permission denied: %s may not execute %q, or may not enter %q", p.account.Name, p.executable, p.cwd)
	case errors.Is(err, syscall.E2BIG):
		return agent.Errorf(agent.CodeInvalid, "an argument or variable is over Linux's limit of 128 KiB, or all are over 2 MiB; send the data as stdin")
	default:
		return agent.Errorf(agent.CodeStartFailed, "cannot start %q: %v", p.executable, err)
	}
}

func summarize(spec agent.Start) string {
	return agent.Printable(spec.Shell+strings.Join(spec.Argv, " "), 200)
}
