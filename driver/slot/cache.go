package slot

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/driver/disk"
)

const (
	// storedFile marks a snapshot of which this is not the only copy.
	storedFile = "stored"
	// cacheGrace lets a claim follow the fetch that was made for it.
	cacheGrace = time.Minute
	// cacheShare is the part of the file system that the cache gets by default.
	cacheShare = 5
	// roomyMB of free space comes before any cache.
	roomyMB = 4 * disk.ReserveMB
)

func markStored(dir string) error { return os.WriteFile(filepath.Join(dir, storedFile), nil, 0o600) }

func (m *Manager) cacheMB() int64 {
	if m.config.CacheMB != 0 {
		return int64(m.config.CacheMB)
	}
	size, _ := disk.SizeMB(string(m.config.DataDir))
	return size / cacheShare
}

// TrimCache drops the least recently used of the stored snapshots that no VM descends
// from. Shared blocks count against each, so the cache takes less than its limit.
func (m *Manager) TrimCache() {
	inUse := map[string]bool{}
	m.mu.Lock()
	for _, s := range m.slots {
		for _, id := range s.origin.Latest {
			inUse[id] = true
		}
	}
	m.mu.Unlock()
	room := m.cacheMB()
	if m.requireSpace(roomyMB) != nil {
		// Even those in use only save work.
		room, inUse = 0, nil
	}

	root := m.config.DataDir.snapshots()
	entries, _ := os.ReadDir(root)
	var cached []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !inUse[entry.Name()] && exists(filepath.Join(root, entry.Name(), storedFile)) {
			cached = append(cached, info)
		}
	}
	slices.SortFunc(cached, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range cached {
		if room -= max(1, usedMB(filepath.Join(root, info.Name()))); room >= 0 || time.Since(info.ModTime()) < cacheGrace {
			continue
		}
		if err := m.DropSnapshot(context.Background(), info.Name()); err != nil {
			m.config.Log.Error("cannot evict a snapshot", "snapshot", info.Name(), "error", err)
		}
	}
}
