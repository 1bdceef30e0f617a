package fleettest

import (
	"context"
	"slices"
	"sync"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
)

// Host is a host's service and its driver. Its slots have no VMs.
type Host struct {
	unsimulated
	watched
	Name    string
	Gateway *Gateway

	cluster    *Cluster
	publishing sync.Mutex
	slots      []hostapi.Slot
	snapshots  []string
}

func newHost(cluster *Cluster, name string) *Host {
	h := &Host{Name: name, cluster: cluster, Gateway: &Gateway{}}
	h.marks = hostapi.Marks{Inventory: 1, Snapshots: 1}
	h.Gateway.Restart()
	return h
}

// Seed adds a slot, warm if there is no sandbox, and returns its job. It tells neither Consul nor the record.
func (h *Host) Seed(sandbox hostapi.Sandbox) (job string) {
	slot := hostapi.Slot{Job: h.cluster.Nomad.addJob(h), Pool: Pool, State: hostapi.SlotWarm, Hypervisor: task.Firecracker, Sandbox: sandbox}
	if sandbox.ID != "" {
		slot.State = hostapi.SlotClaimed
	}
	h.update(func() { h.slots, h.marks.Inventory = append(h.slots, slot), h.marks.Inventory+1 })
	return slot.Job
}

func (h *Host) changeSlots(change func()) {
	h.update(func() { change(); h.marks.Inventory++ })
	h.cluster.publishSoon(h)
}

func (h *Host) find(sandbox string) int {
	return slices.IndexFunc(h.slots, func(slot hostapi.Slot) bool { return slot.Sandbox.ID == sandbox })
}

func (h *Host) count() map[hostapi.SlotState]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[hostapi.SlotState]int{}
	for _, slot := range h.slots {
		counts[slot.State]++
	}
	return counts
}

// Holds reports whether the host has a sandbox or a snapshot.
func (h *Host) Holds(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.find(id) >= 0 || slices.Contains(h.snapshots, id)
}

// Crash ends a sandbox's VM.
func (h *Host) Crash(sandbox string) {
	h.changeSlots(func() {
		slot := &h.slots[h.find(sandbox)]
		slot.State, slot.Reason = hostapi.SlotEnded, "its VM crashed"
	})
}

// Cache gives the host a copy of a snapshot.
func (h *Host) Cache(snapshot string) {
	h.update(func() { h.snapshots, h.marks.Snapshots = append(h.snapshots, snapshot), h.marks.Snapshots+1 })
}

// Claim implements hostapi.Slots.
func (h *Host) Claim(_ context.Context, claim hostapi.Claim) (slot hostapi.Slot, err error) {
	h.changeSlots(func() {
		i := h.find(claim.Sandbox.ID)
		if i < 0 {
			if i = h.find(""); i < 0 {
				err = api.Problemf(api.CodeNoCapacity, "no slot is warm")
				return
			}
			h.cluster.Nomad.noteVacancy(h)
		}
		h.slots[i].Sandbox, h.slots[i].State = claim.Sandbox, hostapi.SlotClaimed
		slot = h.slots[i]
	})
	return slot, err
}

// Release implements hostapi.Slots.
func (h *Host) Release(_ context.Context, sandbox hostapi.Sandbox) error {
	h.changeSlots(func() {
		if i := h.find(sandbox.ID); i >= 0 {
			h.cluster.Nomad.endJob(h.slots[i].Job)
			h.slots = slices.Delete(h.slots, i, i+1)
		}
	})
	return nil
}

// stop ends an allocation. A sandbox's slot stays until it is released.
func (h *Host) stop(job string) {
	h.changeSlots(func() {
		h.slots = slices.DeleteFunc(h.slots, func(slot hostapi.Slot) bool { return slot.Job == job && slot.Sandbox.ID == "" })
	})
}

// Inventory implements hostapi.Slots, for a caller that knows no version.
func (h *Host) Inventory(context.Context, uint64) (hostapi.Inventory, error) {
	h.Asked.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	return hostapi.Inventory{Version: h.marks.Inventory, Hypervisor: task.Firecracker, Class: class, Templates: []string{Pool}, Slots: slices.Clone(h.slots)}, nil
}

// Snapshots implements hostapi.Slots.
func (h *Host) Snapshots(context.Context) ([]string, error) {
	h.Asked.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.snapshots), nil
}

// DropSnapshot implements hostapi.Slots.
func (h *Host) DropSnapshot(_ context.Context, id string) error {
	h.update(func() {
		h.snapshots = slices.DeleteFunc(h.snapshots, func(held string) bool { return held == id })
		h.marks.Snapshots++
	})
	return nil
}
