package archive

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/host/archive/extents"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

// A testVolume is a directory whose files can be reflinked.
type testVolume string

func TestOnAVolume(t *testing.T) {
	top := Must(TempDir("archive"))(t)
	dir := filepath.Join(top, "v")
	t.Cleanup(func() {
		Check(t, volume.Unmount(dir))
		Check(t, os.RemoveAll(top))
	})
	Check(t, volume.Ensure(t.Context(), dir, volume.MinimumMB))
	v := testVolume(dir)
	t.Run("cost follows what changed", v.testGenerations)
	t.Run("load fetches what differs", v.testLoadNear)
	t.Run("the largest file", v.testLargest)
	t.Run("no edit is missed", v.testEdits)
}

func (v testVolume) create(t *testing.T, data []byte) *os.File {
	file := Must(os.CreateTemp(string(v), ""))(t)
	t.Cleanup(func() { file.Close() })
	Must(file.Write(data))(t)
	return file
}

func (v testVolume) clone(t *testing.T, original *os.File) *os.File {
	file := v.create(t, nil)
	Check(t, unix.IoctlFileClone(int(file.Fd()), int(original.Fd())))
	return file
}

// bytesRead is the kernel's count for this process, which owes nothing to Cost.
func bytesRead(t *testing.T) (count int64) {
	Must(fmt.Sscanf(string(Must(os.ReadFile("/proc/self/io"))(t)), "rchar: %d", &count))(t)
	return count
}

func (v testVolume) testGenerations(t *testing.T) {
	const size, edits = 16 << 20, 2
	s, b := newStore(defaultChunkSize)
	parent := saveDisk(t, s, Templates(), "base", v.create(t, noise(0, size)), Local{})
	var first int
	for generation := 1; generation <= 20; generation++ {
		disk := v.clone(t, parent.Files.Disk)
		for edit := range edits {
			Must(disk.WriteAt(noise(byte(generation), page), int64(edit*size/edits+generation*defaultChunkSize+page)))(t)
		}
		b.put, b.got = 0, 0
		before := bytesRead(t)
		child, cost := save(t, s, acme, Snapshot{ID: fmt.Sprintf("%02d", generation), Files: Files{Disk: disk}, Parent: parent})
		read := bytesRead(t) - before
		if generation == 1 {
			first = b.put
		}
		if generation == 1 || generation == 20 {
			t.Logf("generation %d read %d bytes, put %d and got %d", generation, read, b.put, b.got)
		}
		Equal(t, "the reading reported", cost.Read, edits*defaultChunkSize)
		atMost(t, "the reading", read, cost.Read+page)
		atMost(t, "the download", b.got, 100)
		atMost(t, "the upload", b.put, edits*defaultChunkSize+size/2048)
		// The manifest and the claim each name every upload whose chunks are still used.
		atMost(t, "the upload beyond the first's", b.put-first, 32*generation)
		Check(t, s.Delete(t.Context(), parent.Manifest.space.name, parent.Manifest.id))
		parent = child
	}
	Equal(t, "the chunks replaced", Must(s.Collect(t.Context()))(t), 20*edits)
	wantStored(t, s, parent)
}

func (v testVolume) testLoadNear(t *testing.T) {
	const size = 16*defaultChunkSize + 100
	s, b := newStore(defaultChunkSize)
	near := saveDisk(t, s, Templates(), "base", v.create(t, noise(0, size)), Local{})
	disk := v.clone(t, near.Files.Disk)
	Must(disk.WriteAt([]byte("changed"), 3*defaultChunkSize))(t)
	Must(disk.WriteAt(zeros[:defaultChunkSize], 5*defaultChunkSize))(t)
	wanted := saveDisk(t, s, acme, "wanted", disk, near)
	load := func(trust bool, fetches int, read int64) *os.File {
		target := v.create(t, nil)
		b.got = 0
		cost := Must(s.Load(t.Context(), wanted.Manifest, Files{Disk: target}, LoadOptions{Near: near, TrustNear: trust}))(t)
		Equal(t, "the chunks fetched", b.got/defaultChunkSize, fetches)
		Equal(t, "the reading", cost.Read, read)
		Equal(t, "the first hole", Must(target.Seek(0, unix.SEEK_HOLE))(t), 5*defaultChunkSize)
		Equal(t, "sameness", bytes.Equal(contents(t, target), contents(t, disk)), true)
		return target
	}
	loaded := Local{wanted.Manifest, Files{Disk: load(true, 1, 0)}}
	_, cost := save(t, s, acme, Snapshot{ID: "next", Files: Files{Disk: v.clone(t, loaded.Files.Disk)}, Parent: loaded})
	Equal(t, "the cost of saving what was loaded", cost, Cost{})

	Must(near.Files.Disk.WriteAt([]byte("rot"), 0))(t)
	load(false, 2, size-2*defaultChunkSize)

	// A file of another size is not the manifest's, whatever the caller says.
	Check(t, near.Files.Disk.Truncate(2*size))
	load(true, 15, 0)
}

func (v testVolume) testLargest(t *testing.T) {
	s, _ := newStore(defaultChunkSize)
	disk := v.create(t, noise(1, page))
	Must(disk.WriteAt(noise(2, page), MaxFileSize-page))(t)
	parent := saveDisk(t, s, acme, "parent", disk, Local{})
	disk = v.clone(t, disk)
	Must(disk.WriteAt([]byte("new"), 100<<30))(t)
	child, cost := save(t, s, acme, Snapshot{ID: "child", Files: Files{Disk: disk}, Parent: parent})
	Equal(t, "the reading", cost.Read, defaultChunkSize)

	target := v.create(t, nil)
	Must(s.Load(t.Context(), child.Manifest, Files{Disk: target}, LoadOptions{}))(t)
	atMost(t, "the space taken", Must(target.Stat())(t).Sys().(*syscall.Stat_t).Blocks*512, 3*defaultChunkSize)
	end := make([]byte, page)
	Must(target.ReadAt(end, MaxFileSize-page))(t)
	Equal(t, "sameness of the end", bytes.Equal(end, noise(2, page)), true)
}

// testEdits changes clones in each way that leaves extents hard to read, and syncs nothing.
func (v testVolume) testEdits(t *testing.T) {
	const compress, noCopyOnWrite, pages = 0x4, 0x800000, 24
	random := rand.New(rand.NewPCG(1, 1))
	text := func(size int) []byte { return fmt.Appendf(nil, "%*d", size, random.Int())[:size] }
	edits := []func(file, parent *os.File, at int64) error{
		func(file, _ *os.File, at int64) error { _, err := file.WriteAt(text(3*page), at+7); return err },
		func(file, _ *os.File, _ int64) error { _, err := file.WriteAt(text(30), 0); return err },
		func(file, _ *os.File, at int64) error { return file.Truncate(at + 100) },
		func(file, _ *os.File, at int64) error { return unix.Fallocate(int(file.Fd()), 0, at, 4*page) },
		func(file, _ *os.File, at int64) error {
			return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, page)
		},
		func(file, _ *os.File, _ int64) error {
			mapped, err := unix.Mmap(int(file.Fd()), 0, page, unix.PROT_WRITE, unix.MAP_SHARED)
			if err != nil {
				return err
			}
			mapped[40]++
			return unix.Munmap(mapped)
		},
		// Another part of one compressed extent has the same address. It may be refused.
		func(file, parent *os.File, _ int64) error {
			_ = unix.IoctlFileCloneRange(int(file.Fd()), &unix.FileCloneRange{Src_fd: int64(parent.Fd()), Src_offset: page, Src_length: page})
			return nil
		},
	}
	for _, flags := range []int{0, compress, noCopyOnWrite} {
		create := func() *os.File {
			file := v.create(t, nil)
			_ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, flags) // XFS has neither
			return file
		}
		for _, size := range []int{100, pages * page} { // the first is kept inline
			s, _ := newStore(page)
			disk := create()
			for offset := 0; offset < size; offset += 100 {
				Must(disk.Write(text(100)))(t)
			}
			root := saveDisk(t, s, acme, "root", disk, Local{})
			parent := root
			for i := range 3 * len(edits) {
				if i <= len(edits) { // each edit alone, then a history of them
					parent = root
				}
				disk = create()
				Check(t, extents.Share(parent.Files.Disk, disk, extents.Range{}))
				Check(t, edits[i%len(edits)](disk, parent.Files.Disk, random.Int64N(int64(size/page+1))*page))
				parent = saveDisk(t, s, acme, fmt.Sprint(i), disk, parent)
				wantStored(t, s, parent)
			}
		}
	}
}
