package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// hangUpCheck bounds how long a quiet watch outlives its reader.
const hangUpCheck = 5 * time.Second

type watch struct {
	*fsnotify.Watcher
	request
	top  string
	emit func(agent.FileEvent) error
	// landing is an upload that has just left its temporary name.
	landing string
}

// watch announces the folder once every change to it will be seen. It ends when the
// host hangs up, or the folder goes.
func (r request) watch(send func(agent.Frame) error) error {
	w, folder, err := r.openWatch(func(event agent.FileEvent) error { return send(agent.JSONFrame(agent.KindFile, event)) })
	if err != nil {
		return err
	}
	defer w.Close()
	if err := announce(send, folder); err != nil {
		return err
	}
	quiet := time.NewTicker(hangUpCheck)
	defer quiet.Stop()
	return w.run(quiet.C, func() error { return send(agent.JSONFrame(agent.KindKeepalive, nil)) })
}

func (r request) openWatch(emit func(agent.FileEvent) error) (*watch, agent.Entry, error) {
	folder, err := r.requireFolder()
	if err != nil {
		return nil, folder, err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, folder, tooManyWatches(err)
	}
	w := &watch{Watcher: watcher, request: r, top: filepath.Clean(r.path), emit: emit}
	if err := w.add(w.top, false); err != nil {
		_ = w.Close()
		return nil, folder, err
	}
	return w, folder, nil
}

// run goes on until the folder goes or the watch is closed, and calls beat at each tick.
func (w *watch) run(ticks <-chan time.Time, beat func() error) (err error) {
	for err == nil {
		select {
		case event, open := <-w.Events:
			if !open {
				return nil
			}
			if err = w.pass(event); event.Name == w.top && event.Has(fsnotify.Remove|fsnotify.Rename) {
				return err
			}
		case <-w.Errors:
			err = w.report(agent.ChangeGap, w.top)
		case <-ticks:
			err = beat()
		}
	}
	return err
}

func tooManyWatches(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EMFILE) {
		return agent.Errorf(agent.CodeTooManyTransfers, "the sandbox is watching as much as its kernel allows; watch fewer folders, or raise fs.inotify's limits there")
	}
	return err
}

// add watches a folder. With fresh set it reports what is there, which came before the watch.
func (w *watch) add(top string, fresh bool) error {
	if !w.Force {
		return tooManyWatches(w.Add(top))
	}
	// The slash follows top, should that be a link.
	return filepath.WalkDir(top+"/", func(path string, entry fs.DirEntry, err error) error {
		if path = filepath.Clean(path); err == nil && entry.IsDir() {
			err = w.Add(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && fresh && path != top {
			err = w.reportFound(path, entry.Type().IsRegular())
		}
		return tooManyWatches(err)
	})
}

func (w *watch) pass(event fsnotify.Event) error {
	if w.Detail {
		if passed, err := w.passUpload(event); passed {
			return err
		}
	}
	switch {
	case event.Has(fsnotify.Create):
		if err := w.report(agent.ChangeCreate, event.Name); err != nil || !w.Force {
			return err
		}
		if info, err := os.Lstat(event.Name); err == nil && info.IsDir() {
			return w.add(event.Name, true)
		}
		return nil
	case event.Has(fsnotify.Write):
		return w.report(agent.ChangeWrite, event.Name)
	case event.Has(fsnotify.Chmod):
		return w.report(agent.ChangeAttributes, event.Name)
	default:
		// A folder that has moved would go on reporting under its old name.
		for _, watched := range w.WatchList() {
			if strings.HasPrefix(watched+"/", event.Name+"/") {
				_ = w.Remove(watched)
			}
		}
		if w.Detail && event.Has(fsnotify.Rename) {
			return w.report(agent.ChangeRename, event.Name)
		}
		return w.report(agent.ChangeRemove, event.Name)
	}
}
