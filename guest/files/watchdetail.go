package files

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fsnotify/fsnotify"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const newFileMark = ".yurt-new-"

var (
	temporaryPattern = regexp.MustCompile(`^\.yurt-(new-)?[A-Z2-7]{12}$`)
	// namelessPattern is what inotify calls a file that was opened with O_TMPFILE.
	namelessPattern = regexp.MustCompile(`^#\d+$`)
)

// temporaryName is what an upload is called for an instant. It tells a watch whether the file is new.
func temporaryName(replaces bool) string {
	if replaces {
		return ".yurt-" + rand.Text()[:12]
	}
	return newFileMark + rand.Text()[:12]
}

// passUpload shows an upload as a write to its file, and hides how that was made atomic.
// It reports whether the event was part of one.
func (w *watch) passUpload(event fsnotify.Event) (bool, error) {
	dir, name := filepath.Split(event.Name)
	switch landing := w.landing; {
	case temporaryPattern.MatchString(name):
		if event.Has(fsnotify.Rename) {
			w.landing = event.Name
		}
		return true, nil
	case namelessPattern.MatchString(name) && event.Has(fsnotify.Write|fsnotify.Chmod):
		_, err := os.Lstat(event.Name)
		return err != nil, nil
	case landing != "" && event.Has(fsnotify.Create) && filepath.Dir(landing) == filepath.Clean(dir):
		if w.landing = ""; strings.HasPrefix(filepath.Base(landing), newFileMark) {
			if err := w.report(agent.ChangeCreate, event.Name); err != nil {
				return true, err
			}
		}
		return true, w.report(agent.ChangeWrite, event.Name)
	}
	return false, nil
}

// reportFound is for what was in a new folder before that was watched.
func (w *watch) reportFound(path string, regular bool) error {
	if w.Detail && temporaryPattern.MatchString(filepath.Base(path)) {
		return nil
	}
	if err := w.report(agent.ChangeCreate, path); err != nil || !w.Detail || !regular {
		return err
	}
	return w.report(agent.ChangeWrite, path)
}

func (w *watch) report(change, path string) error {
	event := agent.FileEvent{Change: change, Path: []byte(path)}
	if w.Detail {
		name, _ := filepath.Rel(w.top, path)
		event.Path = []byte(name)
	}
	if w.WithEntries && change != agent.ChangeRemove && change != agent.ChangeRename && change != agent.ChangeGap {
		if result, err := w.described(path); err == nil {
			event.Changed = &result.Entries[0]
		}
	}
	return w.emit(event)
}
