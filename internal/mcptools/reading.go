package mcptools

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// keptBytes is the most that a guest keeps of one command's output.
const keptBytes = 2 << 20

var errReadEnough = errors.New("enough of the output has been read")

// reading is one call's view of a command's output. Its ctx ends when it has had enough.
type reading struct {
	*excerpt
	ctx         context.Context
	cancel      context.CancelCauseFunc
	from, until uint64
}

// newReading takes a length of 0 for all.
func newReading(ctx context.Context, limit int, offset, length uint64) *reading {
	r := &reading{excerpt: newExcerpt(limit, offset), from: offset, until: math.MaxUint64}
	if length > 0 {
		r.until = offset + length
	}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	return r
}

func (r *reading) stop()         { r.cancel(errReadEnough) }
func (r *reading) stopped() bool { return errors.Is(context.Cause(r.ctx), errReadEnough) }

func (r *reading) stopAfter(wait time.Duration) {
	timer := time.AfterFunc(wait, r.stop)
	context.AfterFunc(r.ctx, func() { timer.Stop() })
}

func (r *reading) watcher() api.Watcher {
	return api.Watcher{Stdout: r, Stderr: r, Gap: func(gap api.Gap) {
		if r.start == r.end && r.until != math.MaxUint64 {
			// The length counts from the oldest byte that is kept.
			r.until += gap.LostBytes
		}
		r.skip(gap.LostBytes)
	}}
}

func (r *reading) Write(data []byte) (int, error) {
	room := r.until - min(r.end, r.until)
	if r.add(data[:min(uint64(len(data)), room)]); uint64(len(data)) > room {
		r.stop()
		return 0, errReadEnough
	}
	return len(data), nil
}

// report puts how the command stands first, where its output cannot imitate that.
func (r *reading) report(command api.Command, more bool) string {
	head, tail := r.pieces(more)
	var text strings.Builder
	fmt.Fprintf(&text, "%s (command_id %s).", describeEnd(command), command.ID)
	if more {
		fmt.Fprintf(&text, " For what follows, call read_output with offset %d.", tail.end())
	}
	if r.start > r.from {
		fmt.Fprintf(&text, " The %d bytes before offset %d are no longer kept.", r.start-r.from, r.start)
	}
	if !head.isText() || !tail.isText() {
		text.WriteString(" Bytes that are not text show as \uFFFD; to get them, send the output to a file.")
	}
	if len(head.data)+len(tail.data) == 0 {
		return text.String() + " No output."
	}
	fmt.Fprintf(&text, " Output:\n%s", head)
	if missing := tail.offset - head.end(); missing > 0 {
		fmt.Fprintf(&text, "\n[Trimmed: %d bytes are left out here. ", missing)
		if r.end-head.end() > keptBytes {
			text.WriteString("The sandbox keeps only the last 2 MiB, so to get them all, send the output to a file. ")
		}
		fmt.Fprintf(&text, "To read on, call read_output with offset %d and length %d.]\n%s", head.end(), r.limit, tail)
	}
	return text.String()
}

func describeEnd(command api.Command) string {
	took := time.Duration(command.DurationMS) * time.Millisecond
	switch {
	case command.Running:
		return "Still running"
	case command.ExitCode == nil:
		return "Lost, since its sandbox failed, was deleted or was restarted"
	case command.Reason == api.ReasonTimeout:
		return fmt.Sprintf("Exit code %d after %v: killed when timeout_seconds passed", *command.ExitCode, took)
	case command.Reason == api.ReasonOOM:
		return fmt.Sprintf("Exit code %d after %v: killed because the sandbox ran out of memory", *command.ExitCode, took)
	case command.Reason == api.ReasonSignal:
		return fmt.Sprintf("Exit code %d after %v: killed by the signal %s", *command.ExitCode, took, command.Signal)
	default:
		return fmt.Sprintf("Exit code %d after %v", *command.ExitCode, took)
	}
}
