package fleet_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// load is an application that uses the Go client as it comes. None of its calls may fail,
// and each must take effect once.
type load struct {
	*cluster
	writer            string
	writes, lifetimes atomic.Int64
	stopped           atomic.Bool
	workers           errgroup.Group
}

func (c *cluster) startLoad(t *testing.T) *load {
	l := &load{cluster: c, writer: c.create(t, api.CreateSandbox{}).ID}
	for _, work := range []func(context.Context) error{l.write, l.live} {
		l.workers.Go(func() (err error) {
			for ; err == nil && !l.stopped.Load(); time.Sleep(200 * time.Millisecond) {
				err = work(t.Context())
			}
			return err
		})
	}
	return l
}

func (l *load) write(ctx context.Context) error {
	_, err := l.Run(ctx, l.writer, api.RunCommand{Cmd: fmt.Sprint("echo ", l.writes.Add(1), " >>/root/log")})
	return err
}

// live takes one sandbox from its create to its delete, through a suspend.
func (l *load) live(ctx context.Context) error {
	sandbox, err := l.CreateSandbox(ctx, api.CreateSandbox{WaitSeconds: new(Patience.Seconds())})
	if err != nil {
		return fmt.Errorf("create: %w", err)
	}
	if _, err := l.Run(ctx, sandbox.ID, api.RunCommand{Cmd: "echo once >>/root/log"}); err != nil {
		return fmt.Errorf("write: %w", err)
	}
	if _, err := l.SuspendSandbox(ctx, sandbox.ID, api.Suspend{}); err != nil {
		return fmt.Errorf("suspend: %w", err)
	}
	if result, err := l.Run(ctx, sandbox.ID, api.RunCommand{Cmd: "cat /root/log"}); err != nil {
		return fmt.Errorf("read: %w", err)
	} else if result.Stdout != "once\n" {
		return fmt.Errorf("the file has %q", result.Stdout)
	}
	l.lifetimes.Add(1)
	return l.DeleteSandbox(ctx, sandbox.ID)
}

func (l *load) finish(t *testing.T) {
	t.Helper()
	l.stopped.Store(true)
	Check(t, l.workers.Wait())
	lines := strings.Fields(l.sh(t, l.writer, "cat /root/log"))
	Equal(t, "the lines", int64(len(lines)), l.writes.Load())
	for i, line := range lines {
		if line != strconv.Itoa(i+1) {
			t.Fatalf("line %d is %q", i+1, line)
		}
	}
	Check(t, l.DeleteSandbox(t.Context(), l.writer))
	t.Logf("%d writes and %d sandboxes' lives, with none lost or repeated", l.writes.Load(), l.lifetimes.Load())
}
