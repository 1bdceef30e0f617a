package process

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/output"
)

// streams holds both ends of a command's standard files. A terminal has one
// file for stdin and stdout, and no stderr.
type streams struct {
	child                 [3]*os.File
	stdin, stdout, stderr *os.File
	terminal              bool
}

var buffers = sync.Pool{New: func() any { return new([output.MaxChunk]byte) }}

func openStreams(spec agent.Start, hasInput bool, owner Account) (*streams, error) {
	s := &streams{terminal: spec.Terminal}
	var err error
	if spec.Terminal {
		err = s.openTerminal(cmp.Or(spec.Rows, 24), cmp.Or(spec.Columns, 80))
	} else {
		err = s.openPipes(hasInput || spec.OpenStdin)
	}
	if err != nil {
		s.closeChildEnds()
		s.closeOwnEnds()
		return nil, err
	}
	if owner.Uid != 0 {
		// Otherwise the user could not open /dev/stdout. /dev/null stays root's.
		for i, file := range s.child {
			if i > 0 || s.stdin != nil {
				_ = file.Chown(int(owner.Uid), int(owner.Gid))
			}
		}
	}
	return s, nil
}

func (s *streams) openPipes(withStdin bool) (err error) {
	if withStdin {
		s.child[0], s.stdin, err = os.Pipe()
	} else {
		s.child[0], err = os.Open(os.DevNull)
	}
	if err != nil {
		return err
	}
	if s.stdout, s.child[1], err = os.Pipe(); err != nil {
		return err
	}
	s.stderr, s.child[2], err = os.Pipe()
	return err
}

func (s *streams) openTerminal(rows, columns uint16) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	s.child = [3]*os.File{slave, slave, slave}
	// The library's file blocks, and only a non-blocking one honours deadlines.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = syscall.SetNonblock(fd, true)
	s.stdout = os.NewFile(uintptr(fd), "terminal")
	s.stdin = s.stdout
	return errors.Join(err, setTerminalSize(slave, rows, columns))
}

// setTerminalSize avoids File.Fd, which would make the file blocking.
func setTerminalSize(terminal *os.File, rows, columns uint16) error {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	var ioctlErr error
	// Control fails only once the terminal has closed, which leaves nothing to resize.
	_ = raw.Control(func(fd uintptr) {
		ioctlErr = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
	return ioctlErr
}

func (s *streams) closeChildEnds() { closeAll(s.child[:]...) }

func (s *streams) closeOwnEnds() { closeAll(s.stdin, s.stdout, s.stderr) }

func closeAll(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close()
		}
	}
}

// pump copies output into log. Call flush once the first process has ended: it
// returns when all that the process wrote is in the log, without waiting for
// children that still hold the pipes.
func (s *streams) pump(log *output.Log) (flush func()) {
	var copying sync.WaitGroup
	files := []*os.File{s.stdout}
	if s.stderr != nil {
		files = append(files, s.stderr)
	}
	for _, file := range files {
		copying.Add(1)
		go func() {
			defer file.Close()
			open := copyOutput(log, file, file == s.stderr)
			copying.Done()
			if open {
				// Closing now would end the remaining children with SIGPIPE.
				_, _ = io.Copy(io.Discard, file)
			}
		}()
	}
	return func() {
		for _, file := range files {
			_ = file.SetReadDeadline(time.Unix(1, 0))
		}
		copying.Wait()
	}
}

// copyOutput reports whether some process may still write to file.
func copyOutput(log *output.Log, file *os.File, stderr bool) bool {
	buffer := buffers.Get().(*[output.MaxChunk]byte)
	defer buffers.Put(buffer)
	for {
		n, err := file.Read(buffer[:])
		if n > 0 {
			log.Write(stderr, buffer[:n])
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return false
		}
	}

	_ = file.SetReadDeadline(time.Time{})
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	open := true
	_ = raw.Control(func(fd uintptr) {
		// Bounded by what the pipe can hold, or a chatty child would never let go.
		capacity, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0)
		if err != nil {
			capacity = 2 * output.MaxChunk // More than a terminal buffers.
		}
		for capacity > 0 {
			n, err := syscall.Read(int(fd), buffer[:])
			if n <= 0 {
				open = errors.Is(err, syscall.EAGAIN)
				return
			}
			log.Write(stderr, buffer[:n])
			capacity -= n
		}
	})
	return open
}
