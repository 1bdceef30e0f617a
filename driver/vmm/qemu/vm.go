package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// memoryMode is wide because QEMU opens the file for writing even to map it privately.
const memoryMode = 0o666

type vm struct {
	dir     string
	monitor monitor
}

func (v *vm) Pause(ctx context.Context) error { return v.monitor.run(ctx, command{Name: "stop"}, nil) }

func (v *vm) Resume(ctx context.Context) error { return v.monitor.run(ctx, command{Name: "cont"}, nil) }

func (v *vm) Resize(ctx context.Context, drive int, bytes int64) error {
	return v.monitor.run(ctx, command{Name: "block_resize", Arguments: object{"device": vmm.VolumeFile(drive), "size": bytes}}, nil)
}

func (v *vm) Close() { v.monitor.close() }

func (v *vm) Start(ctx context.Context, spec vmm.Spec) error {
	if spec.Snapshot == "" {
		return v.Resume(ctx)
	}
	state, err := os.Open(filepath.Join(spec.Snapshot, vmm.StateFile))
	if err != nil {
		return err
	}
	defer state.Close()
	if !spec.Captured {
		if err := v.ignoreMemory(ctx); err != nil {
			return err
		}
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	if err := v.migrate(ctx, "migrate-incoming", theirs, ours, func() error { _, err := io.Copy(ours, state); return err }); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	return v.Resume(ctx)
}

func (v *vm) Save(ctx context.Context, dir string) error {
	if err := v.ignoreMemory(ctx); err != nil {
		return err
	}
	state, err := os.OpenFile(filepath.Join(dir, vmm.StateFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	ours, theirs, err := os.Pipe()
	if err == nil {
		err = v.migrate(ctx, "migrate", theirs, ours, func() error { _, err := io.Copy(state, ours); return err })
	}
	if err = errors.Join(err, state.Close()); err != nil {
		return fmt.Errorf("save: %w", err)
	}
	return vmm.Keep(filepath.Join(jailRoot(v.dir), vmm.MemoryFile), filepath.Join(dir, vmm.MemoryFile), memoryMode)
}

// ignoreMemory leaves memory where it is, in its file.
func (v *vm) ignoreMemory(ctx context.Context) error {
	return v.monitor.run(ctx, command{Name: "migrate-set-capabilities", Arguments: object{"capabilities": []object{{"capability": "x-ignore-shared", "state": true}}}}, nil)
}

// migrate moves the devices' state through a pipe, which every QEMU version accepts.
func (v *vm) migrate(ctx context.Context, verb string, theirs, ours *os.File, transfer func() error) error {
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	err := v.monitor.run(ctx, command{Name: "getfd", Arguments: object{"fdname": "state"}, file: theirs}, nil)
	if err = errors.Join(err, theirs.Close()); err != nil {
		return err
	}
	if err := v.monitor.run(ctx, command{Name: verb, Arguments: object{"uri": "fd:state"}}, nil); err != nil {
		return err
	}
	if err := transfer(); err != nil {
		return err
	}
	// A truncated state file must end the stream, not leave QEMU waiting for more.
	_ = ours.Close()
	for {
		var progress struct {
			Status string `json:"status"`
			Error  string `json:"error-desc"`
		}
		if err := v.monitor.run(ctx, command{Name: "query-migrate"}, &progress); err != nil {
			return err
		}
		switch progress.Status {
		case "completed":
			return nil
		case "failed", "cancelled":
			return fmt.Errorf("migration %s: %s", progress.Status, progress.Error)
		}
		if !beacon.Sleep(ctx, time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}
