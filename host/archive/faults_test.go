package archive

import (
	"crypto/sha256"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// resum mends a record's checksum, so that an edit reaches the checks behind it.
func resum(record []byte) {
	if end := len(record) - sha256.Size; end >= 0 {
		sum := sha256.Sum256(record[:end])
		copy(record[end:], sum[:])
	}
}

func openAndLoad(t *testing.T, s *Store, space Space, id string) error {
	m, err := s.Open(t.Context(), space, id)
	if err == nil {
		_, err = s.Load(t.Context(), m, Files{Disk: memoryFile(t)}, LoadOptions{})
	}
	return err
}

func TestFaultsAreNamedAndNothingIsDeleted(t *testing.T) {
	type objects = map[string][]byte
	remove := func(o objects, name, _ string) { delete(o, name) }
	flip := func(o objects, name, _ string) { o[name][len(o[name])/2] ^= 1 }
	empty := func(o objects, name, _ string) { o[name] = nil }
	extend := func(o objects, name, _ string) { o[name] = append(o[name], 0) }
	swap := func(o objects, name, other string) { o[name] = o[other] }
	flipVersion := func(o objects, name, _ string) { o[name][5]++ }
	upgrade := func(o objects, name, _ string) { o[name][5]++; resum(o[name]) }
	for _, space := range []Space{acme, Templates()} {
		for _, c := range []struct {
			folder string
			spoil  func(o objects, name, other string)
			want   error
		}{
			{"chunks", remove, ErrMissingChunk},
			{"chunks", flip, ErrDamagedChunk},
			{"chunks", empty, ErrDamagedChunk},
			{"chunks", extend, ErrDamagedChunk},
			{"chunks", swap, ErrDamagedChunk},
			{"manifests", remove, ErrMissingManifest},
			{"manifests", flip, ErrDamagedManifest},
			{"manifests", empty, ErrDamagedManifest},
			{"manifests", swap, ErrDamagedManifest},
			{"manifests", flipVersion, ErrDamagedManifest},
			{"manifests", upgrade, ErrUnknownVersion},
		} {
			s, b := newStore(page)
			saveDisk(t, s, space, "b", memoryFile(t, noise(1, page)), saveDisk(t, s, space, "a", memoryFile(t, noise(1, 2*page)), Local{}))
			names := b.names(c.folder)
			c.spoil(b.objects, names[0], names[1])
			count := len(b.objects)
			err := openAndLoad(t, s, space, "a")
			wantError(t, err, c.want)
			Contains(t, "the error", err.Error(), names[0])
			if !errors.Is(err, ErrMissingManifest) {
				_, _ = s.Collect(t.Context())
			}
			Equal(t, "the objects left", len(b.objects), count)
		}
	}
}

func TestEveryByteOfAManifestIsAuthenticated(t *testing.T) {
	s, _ := newStore(page)
	stored := saveDisk(t, s, acme, "a", memoryFile(t, noise(1, 2*page)), Local{}).Manifest.Marshal()
	for i := range len(stored) - sha256.Size {
		stored[i] ^= 1
		resum(stored)
		if _, err := ParseManifest(acme, "a", stored); !unusable(err) {
			t.Errorf("with byte %d changed, got %v", i, err)
		}
		stored[i] ^= 1
	}
	resum(stored)
	_, err := ParseManifest(globex, "a", stored)
	wantError(t, err, ErrDamagedManifest)
}

func TestWrongKey(t *testing.T) {
	s, _ := newStore(page)
	saved := saveDisk(t, s, acme, "a", memoryFile(t, noise(1, page)), Local{})
	wrong := Must(Project("acme", noise(7, KeySize)))(t)
	wantError(t, openAndLoad(t, s, wrong, "a"), ErrWrongKey)
	for _, snapshot := range []Snapshot{{ID: "a", Files: saved.Files}, {ID: "b", Files: saved.Files, Parent: saved}} {
		_, _, err := s.Save(t.Context(), wrong, snapshot)
		wantError(t, err, ErrWrongKey)
	}
	wantStored(t, s, saved)
}

func TestADamagedManifestHoldsUpOnlyWhatItMightUse(t *testing.T) {
	s, b := newStore(page)
	for _, space := range []Space{acme, globex, Templates()} {
		saveDisk(t, s, space, "a", memoryFile(t, noise(1, page)), Local{})
		Check(t, s.Delete(t.Context(), space.Name(), "a"))
	}
	b.objects["manifests/acme/b"] = []byte("rot")
	removed, err := s.Collect(t.Context())
	wantError(t, err, ErrDamagedManifest)
	Equal(t, "the chunks removed", removed, 1)
	Equal(t, "the other project's chunks", len(b.names("chunks/globex")), 0)
}

func TestADamagedNoticeStopsBorrowing(t *testing.T) {
	s, b := newStore(page)
	parent := saveDisk(t, s, acme, "a", memoryFile(t, noise(1, page)), Local{})
	b.objects[announcementObject(noticeRecord, time.Now())] = []byte("rot")
	wantStored(t, s, saveDisk(t, s, acme, "b", parent.Files.Disk, parent))
	Equal(t, "the chunks", len(b.names(chunksFolder)), 2)
}

func TestALateSaveFails(t *testing.T) {
	for name, stallAt := range map[string]string{"its own clock tells it": "chunks", "a collector took its claim": "manifests"} {
		t.Run(name, func(t *testing.T) {
			s, b := newStore(page)
			now := time.Now()
			s.now = func() time.Time { return now }
			b.beforePut = func(object string) (err error) {
				if strings.HasPrefix(object, stallAt) {
					now = now.Add(SaveLimit + ClaimSlack + time.Minute)
					_, err = s.Collect(t.Context())
				} else if strings.HasPrefix(object, "manifests") {
					t.Error("the manifest was put after the deadline")
				}
				return err
			}
			_, _, err := s.Save(t.Context(), acme, Snapshot{ID: "a", Files: Files{Disk: memoryFile(t, noise(1, page))}})
			wantError(t, err, ErrExpired)
			Equal(t, "the manifests", len(b.names("manifests")), 0)
		})
	}
}

func FuzzParseManifest(f *testing.F) {
	s, _ := newStore(page)
	template := saveDisk(f, s, Templates(), "a", memoryFile(f, noise(1, page), zeros[:page], noise(2, 9)), Local{})
	f.Add(template.Manifest.Marshal())
	f.Add(saveDisk(f, s, acme, "a", memoryFile(f, noise(1, 2*page)), template).Manifest.Marshal())
	f.Fuzz(func(t *testing.T, input []byte) {
		data := append([]byte(nil), input...)
		resum(data)
		for _, space := range []Space{Templates(), acme} {
			m, err := ParseManifest(space, "a", data)
			if err != nil {
				Equal(t, "whether the error has a cause", unusable(err), true)
				continue
			}
			again := Must(ParseManifest(space, "a", m.Marshal()))(t)
			for i, file := range m.files {
				for _, p := range file.chunks {
					span := file.span(p.position, m.chunkSize)
					Equal(t, "whether the chunk is inside the file", span.Start >= 0 && span.Start < span.End, true)
					Equal(t, "the chunk, parsed again", again.files[i].at(p.position), p.chunk)
				}
			}
		}
	})
}
