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
	t.frozen = true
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
	t.thawedAt, t.frozen = at, false
	t.thawed.Broadcast()
	return os.WriteFile(workloadPath+"/cgroup.freeze", []byte("0"), 0)
}
