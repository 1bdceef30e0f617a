package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const page = 4 << 10

var (
	acme   = must(Project("acme", bytes.Repeat([]byte{1}, KeySize)))
	globex = must(Project("globex", bytes.Repeat([]byte{1}, KeySize)))
)

// memoryBucket counts bytes, and lets a test reach its objects between calls.
type memoryBucket struct {
	mu        sync.Mutex
	objects   map[string][]byte
	put, got  int
	beforePut func(name string) error
}

func newStore(chunkSize int64) (*Store, *memoryBucket) {
	b := &memoryBucket{objects: map[string][]byte{}}
	s := New(b)
	s.chunkSize = chunkSize
	return s, b
}

func (b *memoryBucket) Put(_ context.Context, name string, data []byte) error {
	if b.beforePut != nil {
		if err := b.beforePut(name); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.objects[name] = bytes.Clone(data)
	b.put += len(data)
	return nil
}

func (b *memoryBucket) Get(_ context.Context, name string, limit int) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, found := b.objects[name]
	if !found {
		return nil, bucket.ErrNotFound
	}
	b.got += min(limit, len(data))
	return bytes.Clone(data[:min(limit, len(data))]), nil
}

func (b *memoryBucket) List(_ context.Context, folder string, visit func(string) error) error {
	for _, name := range b.names(folder + "/") {
		if err := visit(name); err != nil {
			return err
		}
	}
	return nil
}

func (b *memoryBucket) Delete(_ context.Context, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.objects, name)
	return nil
}

func (b *memoryBucket) names(prefix string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.objects)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// memoryFile is on a file system that has holes, but no extents to compare or share.
func memoryFile(t testing.TB, parts ...[]byte) *os.File {
	file := os.NewFile(uintptr(Must(unix.MemfdCreate("test", unix.MFD_CLOEXEC))(t)), "test")
	t.Cleanup(func() { file.Close() })
	Must(file.Write(slices.Concat(parts...)))(t)
	return file
}

func contents(t testing.TB, file *os.File) []byte {
	data := make([]byte, Must(file.Stat())(t).Size())
	Must(io.ReadFull(io.NewSectionReader(file, 0, int64(len(data))), data))(t)
	return data
}

func save(t testing.TB, s *Store, space Space, snapshot Snapshot) (Local, Cost) {
	t.Helper()
	m, cost, err := s.Save(t.Context(), space, snapshot)
	Check(t, err)
	return Local{m, snapshot.Files}, cost
}

func saveDisk(t testing.TB, s *Store, space Space, id string, disk *os.File, parent Local) Local {
	t.Helper()
	saved, _ := save(t, s, space, Snapshot{ID: id, Files: Files{Disk: disk}, Parent: parent})
	return saved
}

// wantStored checks that the bucket alone gives back what was saved.
func wantStored(t testing.TB, s *Store, saved Local) {
	t.Helper()
	m := Must(s.Open(t.Context(), saved.Manifest.space, saved.Manifest.id))(t)
	var targets [fileCount]*os.File
	for i, file := range saved.Files.all() {
		if file != nil {
			targets[i] = memoryFile(t, []byte("stale content"))
		}
	}
	Must(s.Load(t.Context(), m, Files{targets[0], targets[1], targets[2]}, LoadOptions{}))(t)
	for i, file := range saved.Files.all() {
		if file != nil && !bytes.Equal(contents(t, targets[i]), contents(t, file)) {
			t.Fatalf("the %s of %s came back changed", fileNames[i], m.id)
		}
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func atMost[T int | int64](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s is %d, want at most %d", what, got, limit)
	}
}
