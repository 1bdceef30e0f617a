package slot

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	inventoryWait = 5 * time.Second
	// announceDelay keeps those who watch the inventory from competing with a create and its
	// first command, and has them read it once for a burst.
	announceDelay = 50 * time.Millisecond
)

// announceSoon tells of a change that nobody is waiting for.
func (m *Manager) announceSoon() {
	if m.announcing.CompareAndSwap(false, true) {
		time.AfterFunc(announceDelay, func() { m.update(func() { m.announcing.Store(false) }) })
	}
}

// Inventory implements hostapi.Slots.
func (m *Manager) Inventory(ctx context.Context, known uint64) (hostapi.Inventory, error) {
	m.mu.Lock()
	changed, unchanged := m.changed.Next(), m.version == known
	m.mu.Unlock()
	if unchanged && !beacon.Wait(ctx, changed, inventoryWait) {
		return hostapi.Inventory{}, context.Cause(ctx)
	}

	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return hostapi.Inventory{}, err
	}
	inventory := hostapi.Inventory{Class: m.snapshotClass(), Templates: m.Templates(), MemoryMB: int(system.Totalram * uint64(system.Unit) >> 20)}
	inventory.Hypervisor, inventory.Fallback = m.Hypervisor()
	m.mu.Lock()
	defer m.mu.Unlock()
	inventory.Version = m.version
	for _, s := range m.oldestFirst() {
		if s.Pool != "" {
			inventory.Slots = append(inventory.Slots, s.describe())
		}
	}
	return inventory, nil
}
