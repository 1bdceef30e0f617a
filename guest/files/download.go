package files

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/tarball"
)

const (
	frameBytes = 256 << 10
	// The kernel's own files give their size as 0 or a page, so those are read to find it.
	madeUpSize      = 4096
	maxKernelBytes  = 16 << 20
	kernelReadLimit = 5 * time.Second
)

// frames sends what is written to it, with its offset.
type frames struct {
	send   func(agent.Frame) error
	offset uint64
}

func (f *frames) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		output := agent.Output{Offset: f.offset, Data: rest[:min(len(rest), frameBytes)]}
		if err := f.send(output.Frame()); err != nil {
			return 0, err
		}
		f.offset, rest = output.End(), rest[len(output.Data):]
	}
	return len(data), nil
}

func announce(send func(agent.Frame) error, entry agent.Entry) error {
	return send(agent.JSONFrame(agent.KindFile, agent.FileEvent{Entry: &entry}))
}

func requireRegular(path string, info os.FileInfo) error {
	switch {
	case info.IsDir():
		return agent.Errorf(agent.CodeWrongFileType, "%s is a folder", path)
	case !info.Mode().IsRegular():
		return agent.Errorf(agent.CodeWrongFileType, "%s is a device, a pipe or a socket", path)
	}
	return nil
}

// read sends the file as far as it went when it was opened.
func (r request) read(send func(agent.Frame) error) error {
	// Looked at first, since even opening a device can do something.
	info, err := os.Stat(r.path)
	if err == nil {
		err = requireRegular(r.path, info)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(r.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err = file.Stat(); err != nil {
		return err
	}
	entry, content := newOwners().describe(r.path, info), io.ReaderAt(file)
	if r.Version != "" && r.Version != entry.Version {
		return agent.Errorf(agent.CodeFileChanged, "%s changed while it was read", r.path)
	}
	if entry.Size == 0 || entry.Size == madeUpSize {
		_ = file.SetReadDeadline(time.Now().Add(kernelReadLimit))
		whole, err := io.ReadAll(io.LimitReader(file, maxKernelBytes))
		if err != nil {
			return err
		}
		entry.Size, content = int64(len(whole)), bytes.NewReader(whole)
	}
	if err := announce(send, entry); err != nil {
		return err
	}
	start, length := agent.Span(r.Offset, r.Length, entry.Size)
	n, err := io.CopyBuffer(&frames{send, uint64(start)}, io.NewSectionReader(content, start, length), make([]byte, max(1, min(length, frameBytes))))
	if err == nil && n < length {
		err = fmt.Errorf("%s: %w", r.path, tarball.ErrShrank)
	}
	return err
}

func (r request) requireFolder() (agent.Entry, error) {
	info, err := os.Stat(r.path)
	if err != nil {
		return agent.Entry{}, err
	} else if !info.IsDir() {
		return agent.Entry{}, agent.Errorf(agent.CodeWrongFileType, "%s is not a folder", r.path)
	}
	return newOwners().describe(r.path, info), nil
}

func (r request) pack(send func(agent.Frame) error) error {
	folder, err := r.requireFolder()
	if err == nil {
		err = announce(send, folder)
	}
	if err != nil {
		return err
	}
	return tarball.Pack(&frames{send: send}, r.path)
}
