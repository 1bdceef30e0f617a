package stack

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// Process is one of the stack's processes.
type Process struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	// PID is 0 for a process that is down, and for the driver unless root asks.
	PID      int    `json:"pid,omitempty"`
	Restarts int    `json:"restarts"`
	Log      string `json:"log"`
	// Metrics is a URL, for those of Yurt's own.
	Metrics string `json:"metrics,omitempty"`
}

// Status is the state of a stack.
type Status struct {
	Dir       string     `json:"dir"`
	URL       string     `json:"url"`
	Processes []Process  `json:"processes"`
	Driver    string     `json:"driver,omitempty"`
	Pools     []api.Pool `json:"pools"`
	// Problems is empty when the stack is well.
	Problems []string `json:"problems"`
}

// Running reports whether the control plane has a process, or soon will.
func (s *Stack) Running() bool {
	_, supervised := s.dirs().Lookup(Supervisor)
	_, serving := s.dirs().Lookup(Control)
	return supervised || serving
}

// Status needs no root.
func (s *Stack) Status(ctx context.Context) Status {
	status := Status{Dir: s.Dir, URL: s.url(portAPI), Pools: []api.Pool{}, Problems: []string{}}
	for _, name := range append([]string{Supervisor}, s.services()...) {
		record, alive := s.dirs().Lookup(name)
		process := Process{Name: name, Running: alive, Restarts: max(0, record.Starts-1), Log: s.dirs().LogPath(name), Metrics: s.MetricsURL(name)}
		if alive {
			process.PID = record.Process.PID
		} else {
			status.Problems = append(status.Problems, fmt.Sprintf("%s is not running; run `yurt up`, and see `yurt logs %[1]s` if it does not start", name))
		}
		status.Processes = append(status.Processes, process)
	}
	if !slices.ContainsFunc(status.Processes, func(p Process) bool { return p.Running }) {
		status.Problems = []string{"the stack is down; run `yurt up`"}
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	askDriver := s.askNomad
	if s.Direct {
		askDriver = func(_ context.Context, status *Status) (err error) {
			status.Driver, err = s.directDriverHealth()
			return err
		}
	}
	err := askDriver(ctx, &status)
	if err == nil {
		err = s.askControl(ctx, &status)
	}
	if err != nil {
		status.Problems = append(status.Problems, err.Error())
	}
	return status
}

// askNomad also lists the driver's process, which is not the supervisor's.
func (s *Stack) askNomad(ctx context.Context, status *Status) error {
	pid, _ := s.VMs().ManagerPID()
	status.Processes = append(status.Processes, Process{Name: Driver, PID: pid, Running: pid != 0, Log: s.dirs().LogPath(NomadClient), Metrics: s.MetricsURL(Driver)})
	access, err := s.Access()
	if err != nil {
		return err
	}
	nomad, err := access.Nomad()
	if err != nil {
		return err
	}
	info, err := driverInfo(ctx, nomad)
	if err != nil {
		return fmt.Errorf("cannot ask Nomad about the driver: %w", err)
	}
	if status.Driver = info.HealthDescription; !info.Healthy {
		return fmt.Errorf("the driver is unhealthy: %s", info.HealthDescription)
	}
	status.Processes[len(status.Processes)-1].Running = true
	return nil
}

func (s *Stack) askControl(ctx context.Context, status *Status) error {
	access, err := s.Access()
	if err != nil {
		return err
	}
	client := access.Client()
	client.Patience = -1
	pools, err := client.Pools(ctx)
	if err != nil {
		return fmt.Errorf("cannot ask the control plane about pools: %w", err)
	}
	status.Pools = pools
	for _, pool := range pools {
		if pool.Problem != "" {
			status.Problems = append(status.Problems, fmt.Sprintf("pool %s: %s", pool.Name, pool.Problem))
		}
	}
	return nil
}
