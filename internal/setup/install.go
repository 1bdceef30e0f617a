package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// A route is one way to get a tool. String names it in progress lines and errors.
type route interface {
	fmt.Stringer
	// unavailable says why the route is closed on this machine, if it is.
	unavailable(m *machine) error
	install(ctx context.Context, in *installer, t tool) error
}

// An installer is one run of Install.
type installer struct {
	*machine
	progress io.Writer

	aptUpdated     bool
	aptUpdateError error
}

func (in *installer) say(format string, args ...any) {
	_, _ = fmt.Fprintf(in.progress, format+"\n", args...)
}

func (m *machine) pending(p Purpose) []tool {
	var tools []tool
	for _, t := range m.tools {
		if m.wants(t, p) {
			tools = append(tools, t)
		}
	}
	return tools
}

func (m *machine) wants(t tool, p Purpose) bool {
	return p.includes(t.purpose) && m.locateAll(t) != nil && m.obstacle(t, p) == ""
}

func (m *machine) install(ctx context.Context, p Purpose, progress io.Writer) error {
	missing := m.pending(p)
	if len(missing) == 0 {
		return nil
	}
	in := &installer{machine: m, progress: progress}
	closeToolsDir, err := in.openToolsDir(ctx)
	if err != nil {
		return in.cannotStart(ctx, missing, err)
	}
	defer closeToolsDir()

	var errs []error
	for _, t := range missing {
		// Whoever held the lock, or an earlier package, may have brought it.
		if !m.wants(t, p) {
			continue
		}
		err := in.tryRoutes(ctx, t)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("install %s: %w", t.name, ctx.Err())
		case err == nil:
			_ = os.Remove(m.failureNote(t)) // there is seldom one
		case t.optional():
			in.doWithout(t, err)
		default:
			errs = append(errs, fmt.Errorf("install %s:\n  %s", t.name, indent(err.Error())))
		}
	}
	return errors.Join(errs...)
}

func (in *installer) cannotStart(ctx context.Context, missing []tool, cause error) error {
	required := func(t tool) bool { return !t.optional() }
	if ctx.Err() == nil && !slices.ContainsFunc(missing, required) {
		for _, t := range missing {
			in.doWithout(t, cause)
		}
		return nil
	}
	names := make([]string, len(missing))
	for i, t := range missing {
		names[i] = t.name
	}
	return fmt.Errorf("install %s: %w", strings.Join(names, ", "), cause)
}

func (in *installer) tryRoutes(ctx context.Context, t tool) error {
	var causes []error
	for _, r := range t.routes {
		err := in.tryRoute(ctx, t, r)
		if err == nil || ctx.Err() != nil {
			return err
		}
		causes = append(causes, fmt.Errorf("%s: %w", r, err))
	}
	return errors.Join(causes...)
}

func (in *installer) tryRoute(ctx context.Context, t tool, r route) error {
	if err := r.unavailable(in.machine); err != nil {
		return err
	}
	in.say("Installing %s from %s", t.name, r)
	if err := r.install(ctx, in, t); err != nil {
		return err
	}
	if err := in.locateAll(t); err != nil {
		return fmt.Errorf("finished, but left no usable %w", err)
	}
	return nil
}

func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }
