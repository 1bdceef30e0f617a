package driver

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
)

// logs feeds Nomad's log collector, and marks how far it got so that the next
// driver carries on from there.
type logs struct {
	stdout, stderr, mark *os.File
	offset               uint64
}

func openLogs(t *nomadpb.Task, dir string) (*logs, error) {
	// A pipe opened for writing alone would block, or break, without its collector.
	stdout, stdoutErr := os.OpenFile(cmp.Or(t.GetStdoutPath(), os.DevNull), os.O_RDWR, 0)
	stderr, stderrErr := os.OpenFile(cmp.Or(t.GetStderrPath(), os.DevNull), os.O_RDWR, 0)
	mark, markErr := os.OpenFile(filepath.Join(dir, "log-offset"), os.O_RDWR|os.O_CREATE, 0o600)
	l := &logs{stdout: stdout, stderr: stderr, mark: mark}
	if err := errors.Join(stdoutErr, stderrErr, markErr); err != nil {
		l.close()
		return nil, fmt.Errorf("open the task's logs: %w", err)
	}
	var saved [8]byte
	if _, err := mark.ReadAt(saved[:], 0); err == nil {
		l.offset = binary.BigEndian.Uint64(saved[:])
	}
	return l, nil
}

func (l *logs) write(output agent.Output) error {
	if output.End() <= l.offset {
		return nil
	}
	if err := l.skipTo(output.Offset); err != nil {
		return err
	}
	file := l.stdout
	if output.Stderr {
		file = l.stderr
	}
	if _, err := file.Write(output.Data[l.offset-output.Offset:]); err != nil {
		return err
	}
	l.offset = output.End()
	// Without the mark some lines would repeat, which is no reason to end the task.
	_, _ = l.mark.WriteAt(binary.BigEndian.AppendUint64(nil, l.offset), 0)
	return nil
}

func (l *logs) skipTo(offset uint64) error {
	if offset <= l.offset {
		return nil
	}
	_, err := fmt.Fprintf(l.stderr, "yurt: %d bytes of output were lost while the driver was away\n", offset-l.offset)
	l.offset = offset
	return err
}

func (l *logs) close() {
	for _, file := range []*os.File{l.stdout, l.stderr, l.mark} {
		_ = file.Close()
	}
}
