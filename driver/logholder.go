package driver

import (
	"os"
	"syscall"

	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

// Nomad's log collector stops for good when a pipe's last writer closes it. So
// each plain job has a process that only holds its pipes open until the VM ends,
// and a new driver finds the collector still listening.
const logHolderName = "yurt-log-holder"

func startLogHolder(l *logs, s *slot.Slot) error {
	vm, err := s.WatchVM()
	if err != nil {
		return err
	}
	defer vm.Close()
	var files []uintptr
	for _, file := range []*os.File{vm, l.stdout, l.stderr} {
		// File.Fd would make the driver's own copies blocking.
		raw, err := file.SyscallConn()
		if err != nil {
			return err
		}
		if err := raw.Control(func(fd uintptr) { files = append(files, fd) }); err != nil {
			return err
		}
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{logHolderName}, &syscall.ProcAttr{
		Dir:   "/",
		Files: files,
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: uint32(s.UID), Gid: uint32(s.UID)}},
	})
	if err == nil {
		_, err = proc.Adopt(pid)
	}
	return err
}

// holdLogs is the holder's whole life. Its standard input is the VM's pidfd.
func holdLogs() { <-proc.Watch(os.Stdin).Done() }
