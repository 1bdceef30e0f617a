package slot

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

const parksAtOnce = 8

func (s *Slot) parkedDir() string { return filepath.Join(s.Dir(), "parked") }

// Park is End, except that a sandbox's memory is saved beside its disk first. That
// needs no other service, so it works while a host shuts down.
func (s *Slot) Park(reason string) {
	<-s.ready
	s.changing.Lock()
	defer s.changing.Unlock()
	// A plain job that is cut short has not succeeded.
	exit := Exit{Reason: reason, Fault: s.Pool == ""}
	if s.Exit() == nil && s.Sandbox().ID != "" && s.machine() != nil {
		if err := s.park(); err != nil {
			s.manager.config.Log.Error("cannot save a sandbox's memory", "sandbox", s.Sandbox().ID, "error", err)
			exit.Reason += ", and its memory could not be saved"
			_ = os.RemoveAll(s.parkedDir())
		} else {
			exit.Parked = true
		}
	}
	s.End(exit)
}

func (s *Slot) park() error {
	ctx, cancel := context.WithTimeout(context.Background(), captureTimeout)
	defer cancel()
	if err := errors.Join(os.RemoveAll(s.parkedDir()), os.Mkdir(s.parkedDir(), 0o700)); err != nil {
		return err
	}
	described, err := s.captureLiving(ctx, s.parkedDir(), false)
	for _, name := range vmm.Drives() {
		err = errors.Join(err, atomicfile.Sync(filepath.Join(s.Dir(), name)))
	}
	if err != nil {
		return err
	}
	return seal(s.parkedDir(), described)
}

// ParkAll ends the VMs of a data directory whose driver has stopped, and returns the
// sandboxes whose memory it saved and those whose memory it could not.
func ParkAll(config Config, reason string) (saved, lost []string, err error) {
	m, err := recoverAll(config, func(*Manager) error { return nil })
	if err != nil {
		return nil, nil, err
	}
	defer m.lock.Close()
	var parks errgroup.Group
	parks.SetLimit(parksAtOnce)
	var living []*Slot
	for _, s := range m.All() {
		if s.Exit() == nil {
			living = append(living, s)
			parks.Go(func() error { s.Park(reason); return nil })
		}
	}
	err = parks.Wait()
	for _, s := range living {
		if id := s.Sandbox().ID; s.Exit().Parked {
			saved = append(saved, id)
		} else if id != "" {
			lost = append(lost, id)
		}
	}
	return saved, lost, err
}
