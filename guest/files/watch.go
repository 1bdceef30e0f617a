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
	send      func(agent.Frame) error
	recursive bool
}

// watch announces the folder once every change to it will be seen. It ends when the
// host hangs up, or the folder goes.
func (r request) watch(send func(agent.Frame) error) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return tooManyWatches(err)
	}
	defer watcher.Close()
	w, top := watch{watcher, send, r.Force}, filepath.Clean(r.path)
	if err := r.requireFolder(send, func() error { return w.add(top, false) }); err != nil {
		return err
	}
	quiet := time.NewTicker(hangUpCheck)
	defer quiet.Stop()
	for err == nil {
		select {
		case event := <-w.Events:
			if err = w.pass(event); event.Name == top && event.Has(fsnotify.Remove|fsnotify.Rename) {
				return err
			}
		case <-w.Errors:
			err = w.report(agent.ChangeGap, top)
		case <-quiet.C:
			err = send(agent.JSONFrame(agent.KindKeepalive, nil))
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
func (w watch) add(top string, fresh bool) error {
	if !w.recursive {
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
			err = w.report(agent.ChangeCreate, path)
		}
		return tooManyWatches(err)
	})
}

func (w watch) pass(event fsnotify.Event) error {
	switch {
	case event.Has(fsnotify.Create):
		if err := w.report(agent.ChangeCreate, event.Name); err != nil || !w.recursive {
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
		return w.report(agent.ChangeRemove, event.Name)
	}
}

func (w watch) report(change, path string) error {
	return w.send(agent.JSONFrame(agent.KindFile, agent.FileEvent{Change: change, Path: []byte(path)}))
}
