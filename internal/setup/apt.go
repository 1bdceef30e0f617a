package setup

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// aptLockWait outlasts the unattended upgrade that a fresh cloud machine starts with.
const aptLockWait = 15 * time.Minute

// apt installs these packages on the system.
type apt []string

func (a apt) String() string { return "apt (" + strings.Join(a, ", ") + ")" }

func (apt) unavailable(m *machine) error { return m.lacks("apt-get") }

func (a apt) install(ctx context.Context, in *installer, _ tool) error {
	return in.aptGet(ctx, slices.Concat([]string{
		"install", "--yes", "--no-install-recommends", "--no-upgrade", "--no-remove",
		"-o", "Dpkg::Options::=--force-confold",
	}, a)...)
}

// aptGet runs apt-get, after refreshing the package lists once per Install.
func (in *installer) aptGet(ctx context.Context, args ...string) error {
	if !in.aptUpdated {
		// One broken third-party source fails the update, yet the rest are refreshed.
		in.aptUpdated, in.aptUpdateError = true, in.aptGetWhenFree(ctx, "update")
	}
	err := in.aptGetWhenFree(ctx, args...)
	if err != nil && in.aptUpdateError != nil {
		return fmt.Errorf("%w\n  before that, updating the package lists failed: %w", err, in.aptUpdateError)
	}
	return err
}

// aptGetWhenFree retries while apt is in use. apt's own DPkg::Lock::Timeout
// covers neither the lock on the lists nor the one on the archives.
func (in *installer) aptGetWhenFree(ctx context.Context, args ...string) error {
	env := []string{
		"DEBIAN_FRONTEND=noninteractive",
		"NEEDRESTART_SUSPEND=1", // or Ubuntu restarts unrelated services
		"LC_ALL=C",              // the lock is recognised by its message
		"PATH=" + strings.TrimPrefix(os.Getenv("PATH")+":/usr/sbin:/usr/bin:/sbin:/bin", ":"), // dpkg insists on sbin
	}
	deadline := time.Now().Add(aptLockWait)
	for first := true; ; first = false {
		err := in.run(ctx, env, "apt-get", args...)
		if err == nil || !strings.Contains(err.Error(), "Could not get lock") || time.Now().After(deadline) {
			return err
		}
		if first {
			in.say("Waiting for another program to finish with apt")
		}
		if !beacon.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}
