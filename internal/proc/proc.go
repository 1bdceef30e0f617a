// Package proc watches and signals processes that may not be our children.
package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrGone means that the process has ended.
var ErrGone = errors.New("the process has ended")

// ID names a process in a way that a reused pid or a reboot cannot match.
type ID struct {
	PID   int    `json:"pid"`
	Birth string `json:"birth"`
}

// Identify names the process that has pid now.
func Identify(pid int) (ID, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ID{}, ErrGone
	}
	// The fields are counted from after the name, which can hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const startTime = 19
	if len(fields) <= startTime {
		return ID{}, ErrGone
	}
	boot, err := BootID()
	return ID{PID: pid, Birth: boot + "/" + string(fields[startTime])}, err
}

// Alive reports whether the process is still running.
func (id ID) Alive() bool {
	fd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	now, err := Identify(id.PID)
	return err == nil && now == id && !ended(uintptr(fd))
}

// BootID differs each time the machine starts.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id)), err
}

// Process is a handle that costs a descriptor and no thread.
type Process struct {
	ID    ID
	pidfd *os.File
	done  chan struct{}
}

// Open finds a process again, or returns ErrGone.
func Open(id ID) (*Process, error) {
	if id.PID <= 0 {
		return nil, ErrGone
	}
	return open(id.PID, id.Birth)
}

// Adopt watches a child that has just been started, and reaps it when it ends.
func Adopt(pid int) (*Process, error) { return open(pid, "") }

func open(pid int, birth string) (*Process, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, ErrGone
	} else if err != nil {
		return nil, fmt.Errorf("open process %d: %w", pid, err)
	}
	id, err := Identify(pid)
	if err == nil && birth != "" && (id.Birth != birth || ended(uintptr(fd))) {
		err = ErrGone
	}
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	p := Watch(os.NewFile(uintptr(fd), "pidfd"))
	p.ID = id
	return p, nil
}

// Watch takes over a non-blocking pidfd, such as one from Share.
func Watch(pidfd *os.File) *Process {
	p := &Process{pidfd: pidfd, done: make(chan struct{})}
	go p.watch()
	return p
}

// Share returns a copy of the pidfd, for another process to Watch.
func (p *Process) Share() (*os.File, error) {
	raw, err := p.pidfd.SyscallConn()
	if err != nil {
		return nil, ErrGone
	}
	var shared int
	if raw.Control(func(fd uintptr) { shared, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }) != nil {
		return nil, ErrGone
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(shared), "pidfd"), nil
}

func ended(pidfd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func (p *Process) watch() {
	defer close(p.done)
	defer p.pidfd.Close()
	raw, _ := p.pidfd.SyscallConn()
	_ = raw.Read(ended)
	_ = raw.Control(func(fd uintptr) {
		// This fails for a process that is not our child, whose parent reaps it.
		_ = unix.Waitid(unix.P_PIDFD, int(fd), new(unix.Siginfo), unix.WEXITED|unix.WNOHANG, nil)
	})
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// WhileAlive returns a context that also ends, with ErrGone, when the process does.
func (p *Process) WhileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-p.done:
			cancel(ErrGone)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	}
}
