package archive

import (
	"context"
	"syscall"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// A smallDisk holds no more than capacity bytes.
type smallDisk struct {
	*memoryBucket
	capacity int
}

func (d *smallDisk) used() (total int) {
	for _, data := range d.objects {
		total += len(data)
	}
	return total
}

func (d *smallDisk) Put(ctx context.Context, name string, data []byte) error {
	if d.used()+len(data) > d.capacity {
		return syscall.ENOSPC
	}
	return d.memoryBucket.Put(ctx, name, data)
}

func TestAFullDiskCanBeEmptied(t *testing.T) {
	s, b := newStore(page)
	disk := &smallDisk{b, 30 * page}
	s.bucket, s.workers = disk, 1
	parent := saveDisk(t, s, acme, "a", memoryFile(t, noise(1, 20*page)), Local{})
	before := disk.used()
	_, _, err := s.Save(t.Context(), acme, Snapshot{ID: "b", Files: Files{Disk: memoryFile(t, noise(1, 40*page))}, Parent: parent})
	wantError(t, err, syscall.ENOSPC)
	Equal(t, "the room taken after a Save that did not fit", disk.used(), before)
	wantStored(t, s, parent)

	Check(t, s.Delete(t.Context(), "acme", "a"))
	disk.capacity = disk.used() + 200
	Equal(t, "the chunks collected", Must(s.Collect(t.Context()))(t), 20)
}

func TestCollectionGoesInRounds(t *testing.T) {
	s, b := newStore(page)
	s.roundSize = 4
	kept := saveDisk(t, s, acme, "kept", memoryFile(t, noise(1, 3*page)), saveDisk(t, s, acme, "a", memoryFile(t, noise(1, 18*page)), Local{}))
	Check(t, s.Delete(t.Context(), "acme", "a"))
	notices := 0
	b.beforePut = func(string) error { notices++; return nil }
	Equal(t, "the chunks collected", Must(s.Collect(t.Context()))(t), 15)
	Equal(t, "whether each round had its notice", notices >= 4, true)
	wantStored(t, s, kept)
}
