package slot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

const (
	recordVersion = 1
	recordFile    = "slot.json"
	syncDelay     = time.Second
)

// record is a slot on disk. It is first written when the slot is ready, so a
// folder without one is a start that was cut short.
type record struct {
	Version int `json:"version"`
	facts
	Process proc.ID         `json:"process"`
	Sandbox hostapi.Sandbox `json:"sandbox,omitzero"`
	Exit    *Exit           `json:"exit,omitempty"`
}

func (s *Slot) save() error {
	s.files.Lock()
	defer s.files.Unlock()
	if s.removed {
		return nil
	}
	r := record{Version: recordVersion, facts: s.facts, Sandbox: s.Sandbox(), Exit: s.Exit()}
	if s.vm != nil {
		r.Process = s.vm.ID()
	}
	// Only a power cut needs the sync, and a claim should not wait for it.
	path := filepath.Join(s.Dir(), recordFile)
	if r.Sandbox.ID != "" {
		time.AfterFunc(syncDelay, func() { _ = atomicfile.Sync(path) })
	}
	return atomicfile.WriteJSON(path, r, atomicfile.Options{Mode: 0o600, NoSync: true})
}

func (s *Slot) saveOrLog() {
	if err := s.save(); err != nil {
		s.manager.config.Log.Error("cannot save a slot's record", "slot", s.ID, "error", err)
	}
}

// readRecords clears away unfinished starts, and reserves the others' user ids.
func (m *Manager) readRecords() ([]record, error) {
	entries, err := os.ReadDir(m.config.DataDir.Slots())
	if err != nil {
		return nil, err
	}
	var records []record
	for _, entry := range entries {
		dir := filepath.Join(m.config.DataDir.Slots(), entry.Name())
		var r record
		switch err := atomicfile.ReadJSON(filepath.Join(dir, recordFile), &r); {
		case errors.Is(err, fs.ErrNotExist):
			if err := machine.Clear(dir, m.config.Cgroup.Child(entry.Name())); err != nil {
				return nil, err
			}
		case err != nil:
			// One damaged record must cost neither the host nor that slot's disk.
			m.config.Log.Error("a slot's record is unreadable; leaving its files alone", "folder", dir, "error", err)
		case r.Version != recordVersion:
			return nil, fmt.Errorf("%s has format %d, and this driver reads %d", dir, r.Version, recordVersion)
		default:
			records = append(records, r)
			if r.Exit == nil {
				m.uids[r.UID] = true
			}
		}
	}
	return records, nil
}

func (m *Manager) recoverSlot(r record) {
	s := m.newSlot(r.facts)
	s.sandbox, s.exit = r.Sandbox, r.Exit
	close(s.ready)
	m.update(func() {
		m.slots[s.ID] = s
		if r.Sandbox.ID != "" {
			m.bySandbox[r.Sandbox.ID] = s
		}
	})
	if r.Exit == nil {
		err := fmt.Errorf("%s is no longer installed", r.Hypervisor)
		if hypervisor := m.hypervisors[r.Hypervisor]; hypervisor != nil {
			s.vm, err = machine.Recover(hypervisor, vmDir(s.Dir()), s.Cgroup(), r.Process)
		}
		if err == nil {
			go s.watch()
			return
		}
		reason := "the driver could not pick its VM up again: " + err.Error()
		if errors.Is(err, proc.ErrGone) {
			reason = "its VM ended while the driver was away, as it does when the host or the stack is stopped"
		}
		s.recordExit(Exit{Reason: reason, Fault: true})
		s.saveOrLog()
		defer m.returnUID(s.UID)
	}
	if err := machine.Clear(vmDir(s.Dir()), s.Cgroup()); err != nil {
		m.config.Log.Error("cannot clean up after a VM", "slot", s.ID, "error", err)
	}
	close(s.done)
}
