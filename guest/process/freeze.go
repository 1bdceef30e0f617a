package process

import (
	"errors"
	"fmt"
	"time"
)

// freezePatience is for processes in a system call that cannot be interrupted. They
// run no code of their own before they freeze, so there is no harm in going on.
const freezePatience = time.Second

// Freeze stops every command and container, and holds new commands back, until Thaw. at is
// the host's clock: a freeze that the host gave up on must not follow the thaw that undoes it.
func (t *Table) Freeze(at int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at <= t.thawedAt {
		return errors.New("the freeze is older than the last thaw")
	}
	if !t.frozen {
		t.frozen, t.frozenSince, t.orphaned = true, time.Now(), false
	}
	workload := t.cgroups.workload
	if err := workload.write("cgroup.freeze", "1"); err != nil {
		return fmt.Errorf("freeze the commands: %w", err)
	}
	for began := time.Now(); workload.counter("cgroup.events", "frozen") == 0 && time.Since(began) < freezePatience; {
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
	t.thawedAt, t.frozen, t.runningSince = at, false, time.Now()
	t.thawed.Broadcast()
	return t.cgroups.workload.write("cgroup.freeze", "0")
}

// AwaitThaw returns once the commands are not frozen.
func (t *Table) AwaitThaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.frozen {
		t.thawed.Wait()
	}
}

// returnPatience is how long after a thaw a stream that the sleep cut off has to come back.
const returnPatience = 5 * time.Second

// ReturnGrace is how long to keep the place of a stream that has just broken.
func (t *Table) ReturnGrace() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.orphaned:
		return 0
	case t.frozen:
		return 2 * returnPatience
	default:
		return max(0, time.Until(t.runningSince.Add(returnPatience)))
	}
}

// ExpectNoReaders says that the open streams belong to another sandbox, and will not be back.
func (t *Table) ExpectNoReaders() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.orphaned = true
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
