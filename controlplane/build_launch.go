package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	readyInterval = 250 * time.Millisecond
	// startGrace catches a start command that fails at once, where nothing says when it is ready.
	startGrace = time.Second
)

// launch boots a version's disk afresh, so that the result does not depend on which steps
// were cached, and returns a snapshot of it once it is ready.
func (b *build) launch(ctx context.Context, disk store.Snapshot, launch store.Launch) (store.Snapshot, error) {
	b.log.note("=> Boot it, for its base snapshot")
	w := &bench{build: b, disk: disk}
	defer w.close()
	err := w.open(ctx)
	if err == nil && (!launch.Start.IsZero() || !launch.Ready.IsZero() || launch.ReadyPort != 0) {
		if err = w.connect(ctx, launch.Network); err == nil {
			err = w.start(ctx, launch)
		}
	}
	if err != nil {
		return store.Snapshot{}, err
	}
	return w.keep(ctx, "")
}

// start logs the start command's output until it is ready. One that ends well has gone into the background.
func (w *bench) start(ctx context.Context, launch store.Launch) error {
	if launch.Start.IsZero() {
		return w.awaitReady(ctx, launch)
	}
	w.log.note("=> Start %.200s", cmp.Or(launch.Start.Line, launch.Start.Title, asJSON(launch.Start.Argv)))
	w.log.lastWords()
	started, err := w.RunCommand(ctx, w.caller, w.sandbox, asRun(launch, launch.Start, 0), nil)
	if err != nil {
		return err
	}
	both, ctx := errgroup.WithContext(ctx)
	following, stop := context.WithCancel(ctx)
	both.Go(func() error {
		ended, err := w.FollowCommand(following, w.caller, w.sandbox, started.ID, 0, w.log)
		if following.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		return w.judge("the start command", ended)
	})
	both.Go(func() error {
		defer stop()
		return w.awaitReady(ctx, launch)
	})
	return both.Wait()
}

// asRun has a Dockerfile's own command start where its COPY puts things.
func asRun(launch store.Launch, command dockerfile.Command, limit time.Duration) api.RunCommand {
	run := api.RunCommand{Cmd: command.Line, Argv: command.Argv, TimeoutSeconds: limit.Seconds()}
	if as := command.As; as != nil {
		run.User, run.Cwd, run.Env = as.User, as.WorkDir, as.Env
	} else if command.Line == "" {
		run.Cwd = cmp.Or(launch.WorkDir, "/")
	}
	return run
}

func (w *bench) awaitReady(ctx context.Context, launch store.Launch) error {
	if launch.Ready.IsZero() && launch.ReadyPort == 0 {
		beacon.Sleep(ctx, startGrace)
		return context.Cause(ctx)
	}
	w.log.note("=> Wait until it is ready")
	limit := cmp.Or(launch.ReadyTimeout, defaultReadyTimeout)
	for deadline := time.Now().Add(limit); ; {
		obstacle, err := w.checkReady(ctx, launch, max(time.Second, time.Until(deadline)))
		switch {
		case err != nil || obstacle == "":
			return err
		case time.Now().After(deadline):
			return api.Problemf(api.CodeBuildFailed, "it was not ready within %v: %s", limit, obstacle)
		case !beacon.Sleep(ctx, readyInterval):
			return context.Cause(ctx)
		}
	}
}

// checkReady says what is in the way, if anything is.
func (w *bench) checkReady(ctx context.Context, launch store.Launch, limit time.Duration) (obstacle string, _ error) {
	if launch.ReadyPort != 0 {
		conn, err := w.DialPort(ctx, w.caller, w.sandbox, launch.ReadyPort)
		if api.CodeOf(err) == api.CodePortClosed {
			return fmt.Sprintf("nothing listens on port %d", launch.ReadyPort), nil
		} else if err != nil {
			return "", err
		}
		_ = conn.Close()
	}
	if launch.Ready.IsZero() {
		return "", nil
	}
	var output Collector
	check, err := w.RunCommand(ctx, w.caller, w.sandbox, asRun(launch, launch.Ready, limit), &output)
	switch {
	case err != nil:
		return "", err
	case check.ExitCode == nil:
		return "", w.judge("the readiness check", check)
	case *check.ExitCode != 0:
		return fmt.Sprintf("the check exited with %d, and printed %.300q", *check.ExitCode, append(output.stdout, output.stderr...)), nil
	default:
		return "", nil
	}
}
