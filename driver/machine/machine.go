// Package machine is one confined VM: its process, namespace, cgroup and console.
package machine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/jail"
	"github.com/yurt-sandbox/yurt/driver/netns"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

const (
	// deviceCPUPercent is for the hypervisor's own threads, beside the vCPUs.
	deviceCPUPercent = 50
	// deviceTasks covers those threads and QEMU's pool for disk I/O.
	deviceTasks = 128
)

// Machine is a running VM. It outlives the process that started it.
type Machine struct {
	vmm.VM
	// Agent calls the guest.
	Agent agent.Client

	dir     string
	cgroup  cgroup.Group
	network *netns.Namespace
	console *console
	process *proc.Process
	conns   *agent.Pool
}

// Start boots or restores a VM and returns once its agent answers. On failure it
// leaves nothing.
func Start(ctx context.Context, hypervisor vmm.Hypervisor, spec vmm.Spec, group cgroup.Group) (_ *Machine, err error) {
	m := newMachine(hypervisor, spec.Dir, group)
	defer func() {
		if err != nil {
			err = errors.Join(err, m.Destroy())
		}
	}()
	if err := m.launch(hypervisor, spec); err != nil {
		return nil, err
	}

	ctx, cancel := m.process.WhileAlive(ctx)
	defer cancel()
	if err = m.Start(ctx, spec); err == nil {
		err = m.awaitAgent(ctx)
	}
	if err != nil {
		// A failed call is usually the first sign of a hypervisor on its way out.
		select {
		case <-m.Done():
			return nil, fmt.Errorf("%s did not start: %s", hypervisor.Name(), m.Obituary())
		case <-time.After(100 * time.Millisecond):
			return nil, fmt.Errorf("%s did not start: %w%s", hypervisor.Name(), err, m.console.quote())
		}
	}
	return m, nil
}

// Recover picks up a VM that another process started, or returns proc.ErrGone.
func Recover(hypervisor vmm.Hypervisor, dir string, group cgroup.Group, id proc.ID) (_ *Machine, err error) {
	m := newMachine(hypervisor, dir, group)
	// Opened first, so that finding the process afterwards proves whose it is.
	network, networkErr := netns.OfProcess(id.PID)
	if m.process, err = proc.Open(id); err == nil {
		err = networkErr
	}
	if err == nil {
		m.console, err = openConsole(dir)
	}
	if err != nil {
		if network != nil {
			_ = network.Close()
		}
		return nil, err
	}
	m.network = network
	return m, nil
}

// Clear removes whatever a VM that nobody holds has left.
func Clear(dir string, group cgroup.Group) error {
	return errors.Join(group.Remove(), os.RemoveAll(dir))
}

func newMachine(hypervisor vmm.Hypervisor, dir string, group cgroup.Group) *Machine {
	m := &Machine{VM: hypervisor.Attach(dir), dir: dir, cgroup: group}
	m.conns = agent.NewPool(func(ctx context.Context) (net.Conn, error) { return m.network.DialAgent(ctx) })
	m.Agent = agent.Client{Transport: m}
	return m
}

func (m *Machine) launch(hypervisor vmm.Hypervisor, spec vmm.Spec) (err error) {
	if err := os.Mkdir(spec.Dir, 0o700); err != nil {
		return err
	}
	if spec.Snapshot == "" {
		if err := disk.FitForBoot(spec.Disk, spec.DiskMB, filepath.Join(spec.BootDir, vmm.ModulesFile)); err != nil {
			return err
		}
	}
	if err := m.cgroup.Create(cgroup.Limits{
		MemoryBytes: int64(spec.MemoryMB+task.OverheadMB(spec.MemoryMB)+hypervisor.HeadroomMB()) << 20,
		CPUPercent:  100*spec.VCPUs + deviceCPUPercent,
		Tasks:       spec.VCPUs + deviceTasks,
	}); err != nil {
		return err
	}
	if m.network, err = netns.Create(spec.UID); err != nil {
		return err
	}
	writer, err := createConsole(spec.Dir)
	if err != nil {
		return err
	}
	defer writer.Close()
	if m.console, err = openConsole(spec.Dir); err != nil {
		return err
	}
	command, err := hypervisor.Prepare(spec, m.network)
	if err != nil {
		return err
	}
	m.process, err = jail.Start(command, jail.Cell{UID: spec.UID, Network: m.network, Cgroup: m.cgroup, Console: writer})
	for _, file := range command.Files {
		_ = file.Close()
	}
	return err
}

// awaitAgent probes with short dials, since TCP would back off for whole seconds
// while the guest boots.
func (m *Machine) awaitAgent(ctx context.Context) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		conn, err := m.network.DialAgent(attempt)
		cancel()
		if err == nil {
			m.conns.Put(conn)
			return m.Agent.Hello(ctx)
		}
		if !beacon.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("the guest's agent never answered: %w", context.Cause(ctx))
		}
	}
}

// ID is what Recover needs to find the process.
func (m *Machine) ID() proc.ID { return m.process.ID }

// Share returns a pidfd of the VM's process.
func (m *Machine) Share() (*os.File, error) { return m.process.Share() }

// Done is closed when the VM's process has ended.
func (m *Machine) Done() <-chan struct{} { return m.process.Done() }

// RoundTrip implements agent.Transport. A dead guest resets no connection, so the
// call watches the process too.
func (m *Machine) RoundTrip(ctx context.Context, request agent.Frame, receive func(agent.Frame) error) error {
	ctx, cancel := m.process.WhileAlive(ctx)
	defer cancel()
	return m.conns.RoundTrip(ctx, request, receive)
}

// Kill cuts the VM's power.
func (m *Machine) Kill() { m.process.Signal(syscall.SIGKILL) }

// Link gives away a connection to the agent. The first is the one already open.
func (m *Machine) Link(ctx context.Context) (hostapi.Link, error) {
	ctx, cancel := m.process.WhileAlive(ctx)
	defer cancel()
	pidfd, err := m.process.Share()
	if err != nil {
		return hostapi.Link{}, err
	}
	conn, err := m.conns.Take(ctx)
	if err != nil {
		return hostapi.Link{}, errors.Join(err, pidfd.Close())
	}
	return hostapi.Link{Conn: conn, VM: pidfd}, nil
}

// Tap gives away the sockets at which the guest's own traffic arrives.
func (m *Machine) Tap() (hostapi.Tap, error) {
	pidfd, err := m.process.Share()
	if err != nil {
		return hostapi.Tap{}, err
	}
	tap, err := m.network.Listen()
	if err != nil {
		return hostapi.Tap{}, errors.Join(err, pidfd.Close())
	}
	tap.VM = pidfd
	return tap, nil
}

// Disconnect closes the connections to the agent, so that no snapshot holds one.
func (m *Machine) Disconnect() { m.conns.Close() }

// Obituary says why a VM that is Done ended, as far as the host can tell.
func (m *Machine) Obituary() string {
	if m.cgroup.OOMKilled() {
		return "the host's kernel killed the hypervisor for want of memory"
	}
	m.console.drain()
	return "the hypervisor's process ended" + m.console.quote()
}

// Destroy ends the VM and removes everything but its disk. It carries on past errors.
func (m *Machine) Destroy() error {
	if m.process != nil {
		m.Kill()
		<-m.Done()
	}
	m.conns.Close()
	m.Close()
	if m.console != nil {
		m.console.close()
	}
	if m.network != nil {
		_ = m.network.Close()
	}
	return Clear(m.dir, m.cgroup)
}

// Connect returns a connection to a port inside the guest.
func (m *Machine) Connect(ctx context.Context, port int) (net.Conn, error) {
	return m.conns.Connect(ctx, port)
}
