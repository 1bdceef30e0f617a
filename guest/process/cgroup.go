package process

import (
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// commandsGroup is beside the cgroups that a container runtime makes.
const commandsGroup = "commands"

// cgroups gives each command a cgroup, which no fork, setsid or double fork
// escapes. Making one is a large share of a short command's cost, so untouched
// empty ones are used again.
type cgroups struct {
	// workload holds every process but the agent, and commands is within it.
	workload, commands cgroupDir
	next               atomic.Uint64
	spare              chan *cgroup
}

type cgroup struct {
	owner  *cgroups
	name   string
	fd     int
	killed bool
}

func newCgroups() (*cgroups, error) {
	workload, err := confineWorkload()
	if err != nil {
		return nil, err
	}
	commands, err := workload.makeChild(commandsGroup)
	if err != nil {
		return nil, err
	}
	// With a share of CPU each, a new command need not queue behind another's thousand
	// processes. The agent waits for it to reach its exec.
	if err := commands.write("cgroup.subtree_control", "+cpu +memory"); err != nil {
		return nil, err
	}
	return &cgroups{workload: workload, commands: commands, spare: make(chan *cgroup, 8)}, nil
}

// use calls start with a cgroup, and returns that if start succeeds. The workload
// is root and may have spoilt a spare one, so a failure there is not final.
func (c *cgroups) use(start func(*cgroup) error) (*cgroup, error) {
	select {
	case spare := <-c.spare:
		if start(spare) == nil {
			return spare, nil
		}
		spare.remove()
	default:
	}
	fresh, err := c.create()
	if err != nil {
		return nil, agent.Errorf(agent.CodeStartFailed, "cannot make the command's cgroup: %v", err)
	}
	if err := start(fresh); err != nil {
		fresh.release()
		return nil, err
	}
	return fresh, nil
}

func (c *cgroups) create() (*cgroup, error) {
	name := strconv.FormatUint(c.next.Add(1), 10)
	dir, err := c.commands.makeChild(name)
	if err != nil {
		return nil, err
	}
	return &cgroup{owner: c, name: name, fd: int(dir)}, nil
}

func (c *cgroup) kill() error {
	c.killed = true
	return cgroupDir(c.fd).write("cgroup.kill", "1")
}

func (c *cgroup) populated() bool { return cgroupDir(c.fd).counter("cgroup.events", "populated") > 0 }

func (c *cgroup) sawOOMKill() bool { return cgroupDir(c.fd).counter("memory.events", "oom_kill") > 0 }

// release gives up a cgroup that holds no process.
func (c *cgroup) release() {
	if !c.killed && !c.sawOOMKill() {
		select {
		case c.owner.spare <- c:
			return
		default:
		}
	}
	c.remove()
}

func (c *cgroup) remove() {
	_ = syscall.Close(c.fd)
	c.owner.commands.removeChild(c.name)
}
