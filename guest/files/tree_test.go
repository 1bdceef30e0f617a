package files

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// folder is a server, and a new folder for its requests to be about.
type folder struct {
	*testing.T
	*Server
	top string
}

// newFolder takes the paths of empty files.
func newFolder(t *testing.T, files ...string) folder {
	f := folder{t, &Server{}, t.TempDir()}
	for _, name := range files {
		Check(t, os.MkdirAll(filepath.Dir(f.at(name)), 0o755))
		Check(t, os.WriteFile(f.at(name), nil, 0o644))
	}
	return f
}

func (f folder) at(name string) string { return filepath.Join(f.top, name) }

func (f folder) ask(name string, file agent.File) (agent.FileResult, error) {
	file.Path, file.User, file.Token = []byte(f.at(name)), fmt.Sprint(os.Getuid()), cmp.Or(file.Token, rand.Text())
	return f.Serve(file, nil, nil)
}

func (f folder) must(name string, file agent.File) agent.FileResult {
	f.Helper()
	return Must(f.ask(name, file))(f)
}

// tree calls between after each page.
func (f folder) tree(depth int, pageLength int64, between func()) string {
	var names []string
	for page := (agent.FileResult{More: true}); page.More; between() {
		page = f.must("", agent.File{Verb: agent.FileTree, Depth: depth, Length: pageLength, To: page.Last})
		for _, entry := range page.Entries {
			names = append(names, strings.TrimPrefix(string(entry.Path), f.top+"/"))
		}
	}
	return strings.Join(names, " ")
}

func TestATreeIsTheSameInPagesOfAnyLength(t *testing.T) {
	f := newFolder(t, "a/b/c/d", "a/b/e", "a/f", "a.txt", "g/h", "i")
	Check(t, os.Symlink("a", f.at("link")))
	for depth, want := range map[int]string{
		1: "a a.txt g i link",
		2: "a a/b a/f a.txt g g/h i link",
		9: "a a/b a/b/c a/b/c/d a/b/e a/f a.txt g g/h i link",
	} {
		for length := range int64(12) {
			Equal(t, fmt.Sprintf("to depth %d in pages of %d", depth, length+1), f.tree(depth, length+1, func() {}), want)
		}
	}
}

func TestATreeGoesOnFromAFolderThatHasGone(t *testing.T) {
	f := newFolder(t, "a/b", "a/c", "d")
	Equal(t, "the tree", f.tree(2, 2, func() { Check(t, os.RemoveAll(f.at("a"))) }), "a a/b d")
}

func TestDetailsSayWhereALinkLeads(t *testing.T) {
	f := newFolder(t, "a/b")
	for link, target := range map[string]string{"first": "second", "second": "a", "broken": "nowhere"} {
		Check(t, os.Symlink(target, f.at(link)))
	}
	leads := f.must("first", agent.File{Verb: agent.FileStat, Detail: true}).Entries[0].Leads
	Equal(t, "the end of two links", fmt.Sprint(string(leads.Path), " ", leads.Mode.IsDir()), f.at("a")+" true")
	Equal(t, "that of a broken one", f.must("broken", agent.File{Verb: agent.FileStat, Detail: true}).Entries[0].Leads, nil)
	Equal(t, "without details", f.must("first", agent.File{Verb: agent.FileStat}).Entries[0].Leads, nil)
}

func TestANewFolderMustBeNew(t *testing.T) {
	f := newFolder(t, "file")
	for range 2 {
		f.must("a/b", agent.File{Verb: agent.FileNewFolder, Token: "repeated"})
	}
	for name, code := range map[string]agent.Code{"a/b": agent.CodeFileExists, "file": agent.CodeWrongFileType} {
		if _, err := f.ask(name, agent.File{Verb: agent.FileNewFolder}); !agent.HasCode(err, code) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
