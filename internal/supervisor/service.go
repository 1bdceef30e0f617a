// Package supervisor keeps a set of services running. They outlive it, and the
// next supervisor adopts them.
package supervisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

const stopGrace = 15 * time.Second

// Service is one program to keep running.
type Service struct {
	Name string   `json:"name"`
	Argv []string `json:"argv"`
	// Env is its whole environment.
	Env []string `json:"env"`
	UID int      `json:"uid"`
	GID int      `json:"gid"`
	// Inputs stands for the files that it reads at start. A change restarts it.
	Inputs string `json:"inputs"`
}

// Fingerprint differs between services that are not interchangeable.
func (s Service) Fingerprint() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%#v", s)))
}

// Dirs says where a supervisor keeps its files.
type Dirs struct {
	// Run holds a record of each process, which anyone may read.
	Run  string
	Logs string
	// LogOwner may read the logs.
	LogOwner int
}

// Record is a service's latest process.
type Record struct {
	Process     proc.ID `json:"process"`
	Fingerprint string  `json:"fingerprint"`
	// Starts counts the processes of this fingerprint since the stack came up.
	Starts int `json:"starts"`
}

func (d Dirs) recordPath(name string) string { return filepath.Join(d.Run, name+".pid.json") }

// LogPath is the file that has a service's output.
func (d Dirs) LogPath(name string) string { return filepath.Join(d.Logs, name+".log") }

// Lookup returns a service's record, and whether its process is alive.
func (d Dirs) Lookup(name string) (record Record, alive bool) {
	if atomicfile.ReadJSON(d.recordPath(name), &record) != nil {
		return Record{}, false
	}
	return record, record.Process.Alive()
}

// Start launches a service in a session of its own, and records it.
func (d Dirs) Start(service Service) (*proc.Process, error) {
	log, err := os.OpenFile(d.LogPath(service.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	if err := log.Chown(d.LogOwner, -1); err != nil {
		return nil, err
	}

	record, _ := d.Lookup(service.Name)
	if record.Fingerprint != service.Fingerprint() {
		record = Record{Fingerprint: service.Fingerprint()}
	}
	record.Starts++
	save := func() error {
		return atomicfile.WriteJSON(d.recordPath(service.Name), record, atomicfile.Options{Mode: 0o644, NoSync: true})
	}
	pid, err := syscall.ForkExec(service.Argv[0], service.Argv, &syscall.ProcAttr{
		Dir:   "/",
		Env:   service.Env,
		Files: []uintptr{null.Fd(), log.Fd(), log.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: uint32(service.UID), Gid: uint32(service.GID)}},
	})
	if err != nil {
		err = fmt.Errorf("start %s: %w", service.Argv[0], err)
		fmt.Fprintln(log, err)
		return nil, errors.Join(err, save())
	}
	process, err := proc.Adopt(pid)
	if err != nil {
		return nil, err
	}
	record.Process = process.ID
	if err := save(); err != nil {
		// Without its record nothing could ever stop it.
		process.Signal(syscall.SIGKILL)
		return nil, err
	}
	return process, nil
}

// Stop ends a service's process, if it has one, and forgets it.
func (d Dirs) Stop(name string) error {
	record, _ := d.Lookup(name)
	if err := Terminate(record.Process); err != nil {
		return err
	}
	if err := os.Remove(d.recordPath(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Terminate interrupts a process, and kills it if it lingers. SIGINT is a quick,
// clean stop for PostgreSQL and for the agents, which stay in their clusters.
func Terminate(id proc.ID) error {
	process, err := proc.Open(id)
	if errors.Is(err, proc.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	process.Signal(syscall.SIGINT)
	defer time.AfterFunc(stopGrace, func() { process.Signal(syscall.SIGKILL) }).Stop()
	<-process.Done()
	return nil
}

// LogTail returns the last lines of a service's output.
func (d Dirs) LogTail(name string) string {
	text, _ := os.ReadFile(d.LogPath(name))
	lines := strings.Split(strings.TrimSpace(string(text[max(0, len(text)-4096):])), "\n")
	return strings.Join(lines[max(0, len(lines)-8):], "\n")
}
