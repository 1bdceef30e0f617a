package process

import (
	"os"
	"time"
)

// freezePatience is for processes in a system call that cannot be interrupted. They
// run no code of their own before they freeze, so there is no harm in going on.
const freezePatience = time.Second

// Freeze stops every command, and holds new ones back, until Thaw. at is the host's
// clock: a freeze that the host gave up on must not follow the thaw that undoes it.
func (t *Table) Freeze(at int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at <= t.thawedAt {
		return nil
	}
	if err := os.WriteFile(workloadPath+"/cgroup.freeze", []byte("1"), 0); err != nil {
		return err
	}
	if !t.frozen {
		t.frozen, t.frozenSince = true, time.Now()
	}
	workload := cgroup{path: workloadPath}
	for began := time.Now(); !workload.nonZero("cgroup.events", "frozen") && time.Since(began) < freezePatience; {
		time.Sleep(time.Millisecond)
	}
	return nil
}

// Thaw lets commands run again.
func (t *Table) Thaw(at int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.frozen {
		t.frozenInAll += time.Since(t.frozenSince)
	}
	t.thawedAt, t.frozen = at, false
	t.thawed.Broadcast()
	return os.WriteFile(workloadPath+"/cgroup.freeze", []byte("0"), 0)
}

// afterRunning calls expire once commands have run unfrozen for timeout, unless that
// is 0. A paused Firecracker guest's monotonic clock runs on. It needs the lock.
func (t *Table) afterRunning(timeout time.Duration, expire func()) (stop func()) {
	if timeout <= 0 {
		return func() {}
	}
	var timer *time.Timer
	began, frozenBefore, stopped := time.Now(), t.frozenInAll, false
	timer = time.AfterFunc(timeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for t.frozen {
			t.thawed.Wait()
		}
		switch left := timeout - time.Since(began) + t.frozenInAll - frozenBefore; {
		case stopped:
		case left > 0:
			timer.Reset(left)
		default:
			expire()
		}
	})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
