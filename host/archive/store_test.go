package archive

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestRoundTripThroughADirectory(t *testing.T) {
	s := New(Must(bucket.OpenDir(t.TempDir()))(t))
	for _, space := range []Space{acme, Templates()} {
		files := Files{memoryFile(t, noise(1, defaultChunkSize), zeros[:], noise(2, 77)), memoryFile(t), memoryFile(t, noise(3, 5), zeros[:])}
		saved, _ := save(t, s, space, Snapshot{ID: "one", Metadata: []byte("class"), Files: files})
		Equal(t, "the chunks collected", Must(s.Collect(t.Context()))(t), 0)
		wantStored(t, s, saved)
		m := Must(ParseManifest(space, "one", saved.Manifest.Marshal()))(t)
		Equal(t, "the metadata", string(m.Metadata()), "class")
		Equal(t, "the sizes", fmt.Sprint(m.files[0].size, m.files[1].size, m.files[2].size), "1310797 0 1048581")
		Check(t, s.Delete(t.Context(), space.Name(), "one"))
		Equal(t, "the chunks collected", Must(s.Collect(t.Context()))(t), 3)
	}
}

func TestNothingOfAProjectIsInTheClear(t *testing.T) {
	s, b := newStore(page)
	marker := noise(9, 64) // compression alone would leave it as it is
	disk := memoryFile(t, noise(1, 1000), marker, noise(2, page))
	holders := func() (count int) {
		for _, data := range b.objects {
			count += bytes.Count(data, marker)
		}
		return count
	}
	for _, space := range []Space{acme, globex} {
		save(t, s, space, Snapshot{ID: "one", Metadata: marker, Files: Files{Disk: disk}})
	}
	Equal(t, "the markers in projects' objects", holders(), 0)
	save(t, s, Templates(), Snapshot{ID: "one", Metadata: marker, Files: Files{Disk: disk}})
	Equal(t, "the markers in a template's", holders(), 2)

	hashes := map[hash]bool{}
	for _, name := range b.names(chunksFolder) {
		c, _, _ := parseChunkObject(name)
		hashes[c.hash] = true
	}
	Equal(t, "the names of two chunks in three spaces", len(hashes), 6)
	Equal(t, "a printed space", fmt.Sprintf("%#v", acme), "acme")
}

func TestChunksAreStoredOnce(t *testing.T) {
	s, b := newStore(page)
	base, own := noise(1, 4*page), noise(2, page)
	template := saveDisk(t, s, Templates(), "base", memoryFile(t, base), Local{})
	saveDisk(t, s, Templates(), "base", template.Files.Disk, Local{}) // as another host would
	first := saveDisk(t, s, acme, "first", memoryFile(t, base, own, own, zeros[:page]), template)
	second := saveDisk(t, s, acme, "second", memoryFile(t, own, base), first)
	orphan, _ := save(t, s, globex, Snapshot{ID: "orphan", Files: template.Files, Parent: Local{Manifest: template.Manifest}})
	Equal(t, "the templates' chunks", len(b.names("chunks/_templates/")), 4)
	Equal(t, "all chunks", len(b.names(chunksFolder)), 5)

	Check(t, s.Delete(t.Context(), TemplatesName, "base"))
	Check(t, s.Delete(t.Context(), "acme", "first"))
	Equal(t, "the chunks collected", Must(s.Collect(t.Context()))(t), 0)
	wantStored(t, s, second)
	wantStored(t, s, orphan)
}

func TestLoadCopiesWhereItCannotReflink(t *testing.T) {
	s, _ := newStore(page)
	near := saveDisk(t, s, acme, "near", memoryFile(t, noise(1, 4*page)), Local{})
	wanted := saveDisk(t, s, acme, "wanted", memoryFile(t, noise(1, 4*page), noise(2, 10)), near)
	Must(near.Files.Disk.WriteAt([]byte("rot"), page))(t)
	target := memoryFile(t)
	cost := Must(s.Load(t.Context(), wanted.Manifest, Files{Disk: target}, LoadOptions{Near: near, TrustNear: true}))(t)
	Equal(t, "sameness", bytes.Equal(contents(t, target), contents(t, wanted.Files.Disk)), true)
	atMost(t, "the download", cost.Transferred, page+200)
}

func TestMisuseIsRefused(t *testing.T) {
	s, b := newStore(page)
	files := Files{Disk: memoryFile(t, noise(1, page))}
	saved := saveDisk(t, s, acme, "one", files.Disk, Local{})
	huge, busy := memoryFile(t), memoryFile(t, noise(2, page))
	Check(t, huge.Truncate(MaxFileSize+1))
	b.beforePut = func(name string) (err error) {
		if strings.HasPrefix(name, chunksFolder) {
			_, err = busy.WriteString("more")
		}
		return err
	}
	saving := func(space Space, snapshot Snapshot) error {
		_, _, err := s.Save(t.Context(), space, snapshot)
		return err
	}
	loading := func(into Files, near Local) error {
		_, err := s.Load(t.Context(), saved.Manifest, into, LoadOptions{Near: near})
		return err
	}
	_, shortKey := Project("acme", []byte("short"))
	_, reserved := Project(TemplatesName, make([]byte, KeySize))
	for want, err := range map[string]error{
		"has 5 bytes":                  shortKey,
		`"_templates" cannot name`:     reserved,
		`"" cannot name a project`:     saving(Space{}, Snapshot{ID: "x", Files: files}),
		`"a/b" cannot name a snapshot`: saving(acme, Snapshot{ID: "a/b", Files: files}),
		"no files":                     saving(acme, Snapshot{ID: "x"}),
		"the metadata has":             saving(acme, Snapshot{ID: "x", Files: files, Metadata: zeros[:MaxMetadata+1]}),
		"at most 257 GiB":              saving(acme, Snapshot{ID: "x", Files: Files{Disk: huge}}),
		"written to while":             saving(acme, Snapshot{ID: "x", Files: Files{Disk: busy}}),
		"not to globex":                saving(globex, Snapshot{ID: "x", Files: files, Parent: saved}),
		"not to _templates":            saving(Templates(), Snapshot{ID: "x", Files: files, Parent: saved}),
		"no memory file":               loading(Files{Memory: memoryFile(t)}, Local{}),
		"given twice":                  loading(files, saved),
		os.ErrClosed.Error():           loading(Files{Disk: closed(memoryFile(t))}, Local{}),
	} {
		Contains(t, "the error", fmt.Sprint(err), want)
	}
	Equal(t, "the manifests and claims", len(b.names("manifests"))+len(b.names("claims")), 1)
	wantStored(t, s, saved)
}

func closed(file *os.File) *os.File {
	file.Close()
	return file
}
