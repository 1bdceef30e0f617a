package process

import (
	"bytes"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	workloadPath = cgroupRoot + "/workload"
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
	for _, dir := range []string{cgroupRoot, workloadPath} {
		if err := os.WriteFile(dir+"/cgroup.subtree_control", []byte("+memory"), 0); err != nil {
			return nil, err
		}
	}
	return &cgroups{spare: make(chan *cgroup, 8)}, nil
}

func (c *cgroups) take() (*cgroup, error) {
	select {
	case spare := <-c.spare:
		return spare, nil
	default:
	}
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
	_ = syscall.Close(c.fd)
	_ = os.Remove(c.path)
}
