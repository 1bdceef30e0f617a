package nested

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const exitCodeDigits = 3

var errStopped = errors.New("the machine stopped before the command ended")

// copyUntilExit copies src to dst up to endMarker, and returns the exit code that
// follows it. Sharing one stream means that the code never overtakes the output.
func copyUntilExit(dst io.Writer, src io.Reader, endMarker string) (int, error) {
	r := bufio.NewReaderSize(src, 64<<10)
	for {
		if _, err := r.Peek(1); err != nil {
			return 0, errStopped
		}
		chunk, _ := r.Peek(r.Buffered())
		n := bytes.IndexByte(chunk, endMarker[0])
		switch {
		case n < 0:
			n = len(chunk)
		case n == 0:
			end, err := r.Peek(len(endMarker) + exitCodeDigits)
			if code, ok := strings.CutPrefix(string(end), endMarker); ok {
				if err != nil {
					return 0, errStopped
				}
				return strconv.Atoi(code)
			}
			n = 1
		}
		if _, err := io.CopyN(dst, r, int64(n)); err != nil {
			return 0, fmt.Errorf("copy the output: %w", err)
		}
	}
}

func socketPair() (a, b *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	return os.NewFile(uintptr(fds[0]), "port"), os.NewFile(uintptr(fds[1]), "port"), nil
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

// Enough for a kernel panic and what led to it.
const tailBytes = 6 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-tailBytes):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ReplaceAll(string(t.kept), "\r", "")
}
