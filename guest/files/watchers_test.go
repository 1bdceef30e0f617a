package files

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (f folder) addWatcher() []byte {
	id := rand.Text()
	f.must("", agent.File{Verb: agent.FileAddWatcher, Token: id, Detail: true, Force: true})
	f.Cleanup(func() { _ = f.watchers.remove(id) })
	return []byte(id)
}

// changesUntil polls until the last change is as given.
func (f folder) changesUntil(id []byte, last string) (seen string) {
	Eventually(f, func() error {
		for _, event := range f.must("", agent.File{Verb: agent.FilePollWatcher, To: id}).Changes {
			seen += fmt.Sprintf("%s %s; ", event.Change, event.Path)
		}
		if !strings.HasSuffix(seen, last+"; ") {
			return fmt.Errorf("the changes are %s", seen)
		}
		return nil
	})
	return seen
}

func TestAWatcherShowsAnUploadAsAWrite(t *testing.T) {
	f := newFolder(t, "in/old")
	id := f.addWatcher()
	for _, name := range []string{"in/new", "in/old"} {
		f.must(name, agent.File{Verb: agent.FileWrite, Last: true})
	}
	Check(t, os.Rename(f.at("in/new"), f.at("moved")))
	Check(t, os.Chmod(f.at("moved"), 0o600))
	Check(t, os.Remove(f.at("moved")))
	Equal(t, "the changes", f.changesUntil(id, "remove moved"), "create in/new; write in/new; write in/old; rename in/new; create moved; attributes moved; remove moved; ")

	f.must("", agent.File{Verb: agent.FileRemoveWatcher, To: id})
	if _, err := f.ask("", agent.File{Verb: agent.FilePollWatcher, To: id}); !agent.HasCode(err, agent.CodeFileNotFound) {
		t.Errorf("a poll of a removed watcher got %v", err)
	}
	Equal(t, "the bytes still counted", f.watchers.size, 0)
}

// kept is a watcher whose changes the test makes up.
func kept(all *watchers, id string) *watcher {
	if all.byID == nil {
		all.byID = map[string]*watcher{}
	}
	all.byID[id] = &watcher{stop: func() error { return nil }}
	return all.byID[id]
}

func flood(all *watchers, w *watcher, size int) {
	const pathBytes = 4000
	for i := range size / pathBytes {
		all.keep(w, agent.FileEvent{Change: agent.ChangeCreate, Path: fmt.Append(bytes.Repeat([]byte("x"), pathBytes), i)})
	}
}

func TestARepeatedPollLosesNothing(t *testing.T) {
	var all watchers
	w := kept(&all, "w")
	all.keep(w, agent.FileEvent{Change: agent.ChangeWrite, Path: []byte("a")})
	Must(all.poll("w", "first"))(t)
	all.keep(w, agent.FileEvent{Change: agent.ChangeWrite, Path: []byte("b")})
	Equal(t, "the repeat", string(Must(all.poll("w", "first"))(t).Changes[0].Path), "a")
	Equal(t, "the next", string(Must(all.poll("w", "second"))(t).Changes[0].Path), "b")
}

func TestAFullWatcherEndsInOneGap(t *testing.T) {
	var all watchers
	flood(&all, kept(&all, "w"), 2*watcherBytes)
	for given := 0; ; {
		result := Must(all.poll("w", rand.Text()))(t)
		if size := len(agent.JSONFrame(agent.KindResult, result)); size > agent.MaxReplyBytes || len(result.Changes) == 0 {
			t.Fatalf("a poll has %d changes in %d bytes", len(result.Changes), size)
		}
		if result.Changes[0].Change == agent.ChangeGap {
			Equal(t, "most of the budget came first", given > watcherBytes*9/10 && given <= watcherBytes, true)
			Equal(t, "the gap's poll, and the next", len(result.Changes)+len(Must(all.poll("w", "last"))(t).Changes), 1)
			return
		}
		for _, event := range result.Changes {
			given += event.WireSize()
		}
	}
}

func TestForgottenWatchersCostOthersNothing(t *testing.T) {
	var all watchers
	for _, id := range []string{"a", "b", "c"} {
		flood(&all, kept(&all, id), watcherBytes)
	}
	flood(&all, kept(&all, "polled"), pageBytes/2)
	Equal(t, "all is within the budget", all.size <= allWatchersBytes, true)
	Equal(t, "the polled one's changes", len(Must(all.poll("polled", "t"))(t).Changes), pageBytes/2/4000)
}

func TestWatchersAreCounted(t *testing.T) {
	f := newFolder(t)
	for i := range maxWatchers {
		kept(&f.watchers, fmt.Sprint(i))
	}
	if _, err := f.ask("", agent.File{Verb: agent.FileAddWatcher}); !agent.HasCode(err, agent.CodeTooManyTransfers) {
		t.Errorf("got %v", err)
	}
	Check(t, f.watchers.remove("0"))
	f.addWatcher()
}
