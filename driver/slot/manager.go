// Package slot runs a host's VMs and hands them to sandboxes. It knows nothing of
// Nomad: whoever places a slot has already reserved room for it.
package slot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/disk"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// UIDCount is how many user ids a manager takes, one for each VM.
const UIDCount = 8000

// Config is a host's settings.
type Config struct {
	DataDir  DataDir
	Cgroup   cgroup.Group
	FirstUID int
	// OvercommitDisk starts a slot even if every slot could not then fill its disk.
	OvercommitDisk bool
	// CacheMB bounds the copies of stored snapshots. 0 is a fifth of the file system.
	CacheMB int
	// Hypervisor is "firecracker", "qemu", or "auto" for the first that works.
	Hypervisor string
	// The programs' paths.
	Firecracker, Jailer, QEMU, Mke2fs string
	Log                               *slog.Logger
}

// Manager holds every slot of a host. It implements hostapi.Slots.
type Manager struct {
	config Config
	lock   *os.File
	// hypervisor starts new VMs. Recovered ones may be under another.
	hypervisor vmm.Hypervisor
	fallback   string
	builds     singleflight.Group
	starts     turns
	claims     turns
	changed    beacon.Beacon
	announcing atomic.Bool

	mu        sync.Mutex
	slots     map[string]*Slot
	bySandbox map[string]*Slot
	uids      map[int]bool
	version   uint64
}

// Open takes charge of a data directory and of the VMs that still run from it.
func Open(ctx context.Context, config Config) (*Manager, error) {
	return recoverAll(config, func(m *Manager) error { return m.chooseHypervisor(ctx) })
}

// recoverAll calls check before it picks up any VM, and so can still give up.
func recoverAll(config Config, check func(*Manager) error) (_ *Manager, err error) {
	if err := prepare(config.DataDir); err != nil {
		return nil, err
	}
	m := &Manager{
		config:    config,
		slots:     map[string]*Slot{},
		bySandbox: map[string]*Slot{},
		uids:      map[int]bool{},
		// A caller's version from an earlier process must not match by chance.
		version: uint64(time.Now().UnixMicro()),
	}
	if m.lock, err = config.DataDir.lock(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = m.lock.Close()
		}
	}()
	// Leftovers that will not go must not keep the living VMs from being picked up.
	if err := m.clearScratch(); err != nil {
		config.Log.Error("cannot clear unfinished work", "error", err)
	}
	records, err := m.readRecords()
	if err != nil {
		return nil, err
	}
	if err := check(m); err != nil {
		return nil, err
	}
	for _, record := range records {
		m.recoverSlot(record)
	}
	return m, nil
}

func prepare(dir DataDir) error {
	if os.Geteuid() != 0 {
		return errors.New("the driver must run as root")
	}
	if !filepath.IsAbs(string(dir)) || len(dir) > maxDataDirBytes {
		return fmt.Errorf("the data directory %q must be an absolute path of at most %d bytes", dir, maxDataDirBytes)
	}
	for _, name := range []string{vmm.KernelFile, vmm.InitramfsFile} {
		if _, err := os.Stat(filepath.Join(dir.Boot(), name)); err != nil {
			return fmt.Errorf("the guest's boot files are not installed: %w", err)
		}
	}
	// No other user may reach a snapshot or a disk, whatever their own modes are.
	for _, path := range []string{dir.Slots(), dir.bases(), dir.snapshots(), dir.scratch()} {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return err
		}
	}
	// An error here is most likely a full disk, which must not stop recovery.
	if clones, err := disk.CanClone(dir.scratch()); err == nil && !clones {
		return fmt.Errorf("%s cannot reflink; put it on btrfs or XFS", dir)
	}
	return nil
}

func (m *Manager) scratchCgroup() cgroup.Group { return m.config.Cgroup.Child("tmp") }

func (m *Manager) clearScratch() error {
	leftovers, err := filepath.Glob(filepath.Join(m.config.DataDir.scratch(), "*"))
	errs := []error{err, m.scratchCgroup().Remove()}
	for _, path := range leftovers {
		errs = append(errs, os.RemoveAll(path))
	}
	return errors.Join(errs...)
}

// Hypervisor names what new VMs run under, and says why if it is the fallback.
func (m *Manager) Hypervisor() (name, fallback string) { return m.hypervisor.Name(), m.fallback }

// Templates lists what the host can start.
func (m *Manager) Templates() []string { return m.config.DataDir.Templates().Names() }

// Get finds a slot, or returns nil.
func (m *Manager) Get(id string) *Slot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.slots[id]
}

// All lists the slots, oldest first.
func (m *Manager) All() []*Slot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.oldestFirst()
}

func (m *Manager) oldestFirst() []*Slot {
	return slices.SortedFunc(maps.Values(m.slots), func(a, b *Slot) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
	})
}

// update makes a change that the inventory shows.
func (m *Manager) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.version++
	m.changed.Flash()
}

func (m *Manager) takeUID() (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid := m.config.FirstUID; uid < m.config.FirstUID+UIDCount; uid++ {
		if !m.uids[uid] {
			m.uids[uid] = true
			return uid, nil
		}
	}
	return 0, fmt.Errorf("this host already runs %d VMs, its limit", UIDCount)
}

func (m *Manager) returnUID(uid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.uids, uid)
}
