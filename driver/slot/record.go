package slot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/machine"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

const (
	recordVersion   = 1
	recordFile      = "slot.json"
	recoverAttempts = 10

	claimAttribute    = "trusted.yurt.slot"
	maxAttributeBytes = 8 << 10
)

// syncDelay is how long a claim's record may wait for the disk.
var syncDelay = time.Second

// record is a slot on disk. It is first written when the slot is ready, so a
// folder without one is a start that was cut short.
type record struct {
	Version int `json:"version"`
	facts
	Process proc.ID         `json:"process"`
	Sandbox hostapi.Sandbox `json:"sandbox,omitzero"`
	Rest    rest            `json:"rest,omitzero"`
	Origin  origin          `json:"origin,omitzero"`
	Primed  string          `json:"primed,omitempty"`
	Exit    *Exit           `json:"exit,omitempty"`
}

func (s *Slot) record() record {
	s.manager.mu.Lock()
	r := record{Version: recordVersion, facts: s.facts, Sandbox: s.sandbox, Rest: s.rest, Origin: s.origin, Primed: s.primed, Exit: s.exit}
	s.manager.mu.Unlock()
	if vm := s.machine(); vm != nil {
		r.Process = vm.ID()
	}
	return r
}

func (s *Slot) save() error {
	s.files.Lock()
	defer s.files.Unlock()
	if s.removed {
		return nil
	}
	r := s.record()
	// Only a power cut needs the sync, and while the VM lives claimAttribute covers that.
	path, claimed := filepath.Join(s.Dir(), recordFile), r.Sandbox.ID != ""
	if claimed && r.Exit == nil {
		time.AfterFunc(syncDelay, func() { _ = atomicfile.Sync(path) })
	}
	return atomicfile.WriteJSON(path, r, atomicfile.Options{Mode: 0o600, NoSync: !claimed || r.Exit == nil})
}

// saveClaim also puts the record on the disk's own inode. Whatever a guest syncs then
// takes the record with it, and no claim has to wait for a sync of its own.
func (s *Slot) saveClaim() error {
	r := s.record()
	// Of no use after a power cut, and too long for an attribute on some CPUs.
	r.Class = ""
	text, err := json.Marshal(r)
	if err == nil {
		err = os.NewSyscallError("record the claim", unix.Setxattr(s.diskPath(), claimAttribute, text, 0))
	}
	return cmp.Or(err, s.save())
}

// readRecord falls back on claimAttribute where a power cut has left the file behind it.
func readRecord(dir string) (r record, err error) {
	err = atomicfile.ReadJSON(filepath.Join(dir, recordFile), &r)
	if err == nil && r.Sandbox.ID != "" && r.Origin.Begun == r.Origin.Ready {
		return r, nil
	}
	var claimed record
	text := make([]byte, maxAttributeBytes)
	if n, readErr := unix.Getxattr(filepath.Join(dir, vmm.DiskFile), claimAttribute, text); readErr == nil && json.Unmarshal(text[:n], &claimed) == nil {
		claimed.Class = r.Class
		return claimed, nil
	}
	return r, err
}

func (s *Slot) saveOrLog() {
	err := s.save()
	if err == nil || !s.unsaved.CompareAndSwap(false, true) {
		return
	}
	s.manager.config.Log.Error("cannot save a slot's record; retrying", "slot", s.ID, "error", err)
	go func() {
		// Left behind, it would have the next driver stop a VM that has been woken.
		for ; err != nil; err = s.save() {
			time.Sleep(time.Second)
		}
		s.unsaved.Store(false)
		s.saveOrLog()
	}()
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
		r, err := readRecord(dir)
		// A power cut can leave an unsynced record empty.
		_, torn := errors.AsType[*json.SyntaxError](err)
		switch {
		case torn || errors.Is(err, fs.ErrNotExist):
			if err := machine.Clear(dir, m.config.Cgroup.Child(entry.Name())); err != nil {
				m.config.Log.Error("cannot clear an unfinished slot", "folder", dir, "error", err)
			}
		case err != nil:
			return nil, err
		case r.Version != recordVersion || attachers[r.Hypervisor] == nil:
			return nil, fmt.Errorf("%s has format %d for %q, which is not one that this driver reads", dir, r.Version, r.Hypervisor)
		default:
			records = append(records, r)
		}
	}
	records = m.dropSuperseded(records)
	for _, r := range records {
		if r.Exit == nil {
			m.uids[r.UID] = true
		}
	}
	return records, nil
}

// dropSuperseded is for a power cut that brings back a slot which its sandbox had left.
func (m *Manager) dropSuperseded(records []record) []record {
	latest := map[string]int64{}
	for _, r := range records {
		latest[r.Sandbox.ID] = max(latest[r.Sandbox.ID], r.Sandbox.Generation)
	}
	return slices.DeleteFunc(records, func(r record) bool {
		superseded := r.Sandbox.Generation < latest[r.Sandbox.ID]
		if superseded {
			_ = machine.Clear(filepath.Join(m.config.DataDir.Slots(), r.ID), m.config.Cgroup.Child(r.ID))
		}
		return superseded
	})
}

func (m *Manager) recoverSlot(r record) {
	s := m.newSlot(r.facts)
	s.sandbox, s.exit, s.rest, s.origin, s.primed = r.Sandbox, r.Exit, r.Rest, r.Origin, r.Primed
	close(s.ready)
	m.update(func() {
		m.slots[s.ID] = s
		if r.Sandbox.ID != "" {
			m.bySandbox[r.Sandbox.ID] = s
		}
	})
	if r.Exit == nil && r.Empty && r.Sandbox.ID == "" && r.Primed == "" {
		s.recoverEmpty()
		return
	}
	if r.Exit == nil {
		var vm *machine.Machine
		var err error
		// Giving up ends the VM, which is too much for a passing shortage.
		for range recoverAttempts {
			if vm, err = machine.Recover(attachers[r.Hypervisor], vmDir(s.Dir()), s.Cgroup(), r.Process); err == nil || errors.Is(err, proc.ErrGone) {
				break
			}
			time.Sleep(time.Second)
		}
		if err == nil {
			s.vm.Store(vm)
			go s.watch()
			go s.keepSettling()
			return
		}
		reason := "the driver could not pick its VM up again: " + err.Error()
		if errors.Is(err, proc.ErrGone) {
			reason = "its VM ended while the driver was away, as it does when the host loses power"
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
