package slot

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// Spec asks for a slot.
type Spec struct {
	// ID is up to 16 lowercase letters and digits.
	ID    string     `json:"id"`
	Shape task.Shape `json:"shape"`
	// Pool makes the VM wait, paused, for a claim. Without one the VM runs at once,
	// for the caller's own use.
	Pool string `json:"pool,omitempty"`
	// Empty starts no VM. Only a claim that brings a snapshot can use the slot.
	Empty bool `json:"empty,omitempty"`
	// Awaited offers the VM as soon as it is restored, since a sandbox waits for it.
	Awaited bool `json:"-"`
	// Job is reported in the inventory.
	Job string `json:"job"`
	// OwnerDir exists for as long as whoever placed the slot remembers it.
	OwnerDir string `json:"owner_dir,omitempty"`
}

// Exit is how a slot ended.
type Exit struct {
	Reason string `json:"reason"`
	// Fault is set when nobody asked for the end.
	Fault  bool      `json:"fault,omitempty"`
	Code   int       `json:"code,omitempty"`
	Signal int       `json:"signal,omitempty"`
	OOM    bool      `json:"oom,omitempty"`
	At     time.Time `json:"at"`
	// Parked is set if the VM's memory was saved first.
	Parked bool `json:"parked,omitempty"`
}

// Slot is a network namespace, a disk and at most one VM.
type Slot struct {
	facts
	manager *Manager
	vm      atomic.Pointer[machine.Machine]
	// replacing is held while one VM gives way to another.
	replacing   sync.Mutex
	ready, done chan struct{}
	// stirred is signalled when an empty slot gets a VM, or ends without one.
	stirred chan struct{}

	// Guarded by the manager's lock.
	sandbox hostapi.Sandbox
	exit    *Exit
	// Writing these needs changing as well, so holding either lock is enough to read them.
	rest   rest
	origin origin
	// primed is the snapshot whose VM waits in a slot that began empty.
	primed string

	load load

	// changing serialises claims, pauses and captures, and guards identified.
	changing   sync.Mutex
	identified bool

	// files serialises writing and removing the slot's folder, and guards removed.
	files   sync.Mutex
	removed bool
	// unsaved is set while the record is behind, as on a full disk.
	unsaved atomic.Bool
}

// facts are settled by the time that a slot is ready, but for those of a VM that is replaced.
type facts struct {
	Spec
	StartedAt  time.Time `json:"started_at"`
	Hypervisor string    `json:"hypervisor"`
	// Class is the host's when the VM started. An upgrade since has not changed the VM.
	Class     string `json:"class"`
	UID       int    `json:"uid"`
	MachineID string `json:"machine_id"`
}

func (m *Manager) newSlot(f facts) *Slot {
	return &Slot{facts: f, manager: m, ready: make(chan struct{}), done: make(chan struct{}), stirred: make(chan struct{}, 1)}
}

// Dir is the slot's folder, in which its owner may keep files of its own.
func (s *Slot) Dir() string { return filepath.Join(s.manager.config.DataDir.Slots(), s.ID) }

func (s *Slot) diskPath() string { return filepath.Join(s.Dir(), vmm.DiskFile) }

// Cgroup holds the slot's hypervisor.
func (s *Slot) Cgroup() cgroup.Group { return s.manager.config.Cgroup.Child(s.ID) }

// WatchVM returns a pidfd of a running slot's hypervisor.
func (s *Slot) WatchVM() (*os.File, error) { return s.machine().Share() }

// Done is closed once the VM has ended and its resources are free.
func (s *Slot) Done() <-chan struct{} { return s.done }

// Exit returns how the slot ended, or nil while its VM runs.
func (s *Slot) Exit() *Exit {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	return s.exit
}

// Sandbox is whoever has claimed the slot, or zero.
func (s *Slot) Sandbox() hostapi.Sandbox {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	return s.sandbox
}

// Agent calls the guest. It reports false unless the VM is running.
func (s *Slot) Agent() (agent.Client, bool) {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	if vm, state := s.machine(), s.state(); vm != nil && (state == hostapi.SlotClaimed && !s.rest.Paused || state == hostapi.SlotWarm && s.Pool == "") {
		return vm.Agent, true
	}
	return agent.Client{}, false
}

// state needs the manager's lock.
func (s *Slot) state() hostapi.SlotState {
	switch {
	case s.exit != nil:
		return hostapi.SlotEnded
	case !isClosed(s.ready):
		return hostapi.SlotStarting
	case s.sandbox.ID != "":
		return hostapi.SlotClaimed
	case s.primed == "" && s.awaitsTemplate():
		return hostapi.SlotStarting
	default:
		return hostapi.SlotWarm
	}
}

func (s *Slot) awaitsTemplate() bool {
	_, own := s.Shape.Own()
	return own
}

// vacant reports whether a claim could have the slot. It needs the manager's lock.
func (s *Slot) vacant() bool { return s.exit == nil && isClosed(s.ready) && s.sandbox.ID == "" }

// describe needs the manager's lock.
func (s *Slot) describe() hostapi.Slot {
	described := hostapi.Slot{Job: s.Job, Pool: s.Pool, State: s.state(), Hypervisor: s.Hypervisor, Sandbox: s.sandbox, Primed: s.primed}
	if s.exit != nil {
		described.Reason, described.Parked, described.EndedAt = s.exit.Reason, s.exit.Parked, s.exit.At
	}
	return described
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
