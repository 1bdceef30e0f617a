package archive

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// interrupted calls then once, when the first put in a folder has landed.
type interrupted struct {
	bucket.Bucket
	folder string
	then   func()
}

func (b *interrupted) Put(ctx context.Context, name string, data []byte) error {
	err := b.Bucket.Put(ctx, name, data)
	if then := b.then; strings.HasPrefix(name, b.folder) && then != nil {
		b.then = nil
		then()
	}
	return err
}

func interrupt(s *Store, folder string, then func()) *Store {
	other := *s
	other.bucket, other.workers = &interrupted{s.bucket, folder, then}, 1
	return &other
}

func TestTwoHostsSaveOneTemplate(t *testing.T) {
	s, _ := newStore(page)
	disk := memoryFile(t, noise(1, 2*page))
	var replaced Local
	saveDisk(t, interrupt(s, chunksFolder, func() { replaced = saveDisk(t, s, Templates(), "base", disk, Local{}) }), Templates(), "base", disk, Local{})
	Equal(t, "the chunks collected", Must(s.Collect(t.Context()))(t), 2)

	target := memoryFile(t)
	Must(s.Load(t.Context(), replaced.Manifest, Files{Disk: target}, LoadOptions{}))(t)
	Equal(t, "sameness", bytes.Equal(contents(t, target), contents(t, disk)), true)
	child, cost := save(t, s, acme, Snapshot{ID: "child", Files: replaced.Files, Parent: Local{Manifest: replaced.Manifest}})
	Equal(t, "the upload", cost.Transferred, 0)
	wantStored(t, s, child)
}

func TestATemplateIsSavedAgainAfterDeletion(t *testing.T) {
	for _, second := range [][]byte{noise(1, 2*page), noise(2, 2*page)} {
		s, _ := newStore(page)
		old := saveDisk(t, s, Templates(), "base", memoryFile(t, noise(1, 2*page)), Local{})
		user := saveDisk(t, s, acme, "user", memoryFile(t, noise(1, page)), old)
		Check(t, s.Delete(t.Context(), TemplatesName, "base"))
		var again Local
		collector := interrupt(s, noticeRecord.folder, func() { again = saveDisk(t, s, Templates(), "base", memoryFile(t, second), old) })
		Equal(t, "the chunks collected", Must(collector.Collect(t.Context()))(t), 1)
		for _, saved := range []Local{again, user, saveDisk(t, s, acme, "late", old.Files.Disk, old)} {
			wantStored(t, s, saved)
		}
		_, err := s.Load(t.Context(), old.Manifest, Files{Disk: memoryFile(t)}, LoadOptions{})
		Equal(t, "whether the old manifest loads", err == nil, bytes.Equal(second, contents(t, old.Files.Disk)))
	}
}

func TestAnIDKeepsItsContent(t *testing.T) {
	s, _ := newStore(page)
	data := noise(1, page)
	saved := saveDisk(t, s, acme, "a", memoryFile(t, data), Local{})
	for _, files := range []Files{{Disk: memoryFile(t, noise(2, page))}, {Disk: memoryFile(t, data, zeros[:1])}, {State: saved.Files.Disk}} {
		_, _, err := s.Save(t.Context(), acme, Snapshot{ID: "a", Files: files})
		wantError(t, err, ErrIDTaken)
	}
	wantStored(t, s, saved)
	// The same bytes have another name when a template lends them.
	wantStored(t, s, saveDisk(t, s, acme, "a", saved.Files.Disk, saveDisk(t, s, Templates(), "base", saved.Files.Disk, Local{})))
}

func TestALateSaveSparesAnothersManifest(t *testing.T) {
	for _, folder := range []string{claimRecord.folder, manifestRecord.folder} {
		s, _ := newStore(page)
		fast := *s
		fast.now = func() time.Time { return time.Now().Add(2 * SaveLimit) }
		files := Files{Disk: memoryFile(t, noise(1, page))}
		var sound Local
		late := interrupt(s, folder, func() {
			Must(fast.Collect(t.Context()))(t)
			sound = saveDisk(t, s, acme, "a", files.Disk, Local{})
		})
		_, _, err := late.Save(t.Context(), acme, Snapshot{ID: "a", Files: files})
		wantError(t, err, ErrExpired)
		wantStored(t, s, sound)
	}
}
