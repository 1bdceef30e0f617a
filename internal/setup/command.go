package setup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const tailLines = 12

// run runs a package manager quietly, in the scratch directory. If it fails, the
// error ends with the tail of its output.
func (in *installer) run(ctx context.Context, env []string, program string, args ...string) error {
	path, err := in.find(program)
	if err != nil {
		return err
	}
	// The umask belongs to the whole process, so it is set in the child.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `umask 022 && exec "$@"`, "sh", path}, args...)...)
	cmd.Dir = in.scratchDir()
	cmd.Env = append(cmd.Environ(), env...)
	// Killing apt outright would leave dpkg's database in need of repair.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = time.Minute
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w%s", program, err, indent(tail(string(out))))
	}
	return nil
}

// tail returns the last lines of output, each after a newline.
func tail(output string) string {
	lines := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		return ""
	}
	return "\n" + strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// lacks is the reason that a route through program is closed, or nil.
func (m *machine) lacks(program string) error {
	if _, err := m.locate(tool{}, program); err != nil {
		return fmt.Errorf("%s is %w", program, err)
	}
	return nil
}
