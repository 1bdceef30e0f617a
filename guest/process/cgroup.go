package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	workloadPath = cgroupRoot + "/workload"
	// maxWorkloadTasks is below the kernel's 32768 process ids.
	maxWorkloadTasks = 30_000
	// reserveBytes is kept from the workload for the agent and the kernel.
	reserveBytes = 24 << 20
)

// cgroups gives each command a cgroup, which no fork, setsid or double fork
// escapes. Making one is a large share of a short command's cost, so untouched
// empty ones are used again.
type cgroups struct {
	next  atomic.Uint64
	spare chan *cgroup
}

type cgroup struct {
	owner  *cgroups
	path   string
	fd     int
	killed bool
}

func newCgroups() (*cgroups, error) {
	if err := os.Mkdir(workloadPath, 0o755); err != nil {
		return nil, err
	}
	text, err := os.ReadFile("/proc/sys/kernel/threads-max")
	if err != nil {
		return nil, err
	}
	threads, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return nil, err
	}
	var system syscall.Sysinfo_t
	if err := syscall.Sysinfo(&system); err != nil {
		return nil, err
	}
	available := (system.Freeram + system.Bufferram) * uint64(system.Unit)
	for _, setting := range [][2]string{
		{cgroupRoot + "/cgroup.subtree_control", "+cpu +memory +pids"},
		{workloadPath + "/cgroup.subtree_control", "+memory"},
		// The agent must be able to kill a workload that wants every cycle and byte.
		{workloadPath + "/cpu.weight", "25"},
		{workloadPath + "/memory.max", strconv.FormatUint(available-min(reserveBytes, available/4), 10)},
		// Go dies when it cannot start a thread, so a fork bomb must leave it some.
		{workloadPath + "/pids.max", strconv.Itoa(min(threads*3/4, maxWorkloadTasks))},
	} {
		if err := os.WriteFile(setting[0], []byte(setting[1]), 0); err != nil {
			return nil, err
		}
	}
	return &cgroups{spare: make(chan *cgroup, 8)}, nil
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
	path := fmt.Sprintf("%s/%d", workloadPath, c.next.Add(1))
	if err := os.Mkdir(path, 0o755); err != nil {
		return nil, err
	}
	fd, err := syscall.Open(path, syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	return &cgroup{owner: c, path: path, fd: fd}, nil
}

func (c *cgroup) kill() error {
	c.killed = true
	return os.WriteFile(c.path+"/cgroup.kill", []byte("1"), 0)
}

func (c *cgroup) populated() bool { return c.nonZero("cgroup.events", "populated") }

func (c *cgroup) sawOOMKill() bool { return c.nonZero("memory.events", "oom_kill") }

func (c *cgroup) nonZero(file, key string) bool {
	text, _ := os.ReadFile(c.path + "/" + file)
	_, value, found := bytes.Cut(text, []byte(key+" "))
	return found && !bytes.HasPrefix(value, []byte("0"))
}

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
	_ = os.Remove(c.path)
}
