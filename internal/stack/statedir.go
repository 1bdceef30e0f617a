package stack

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/flock"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

// plainPath is short enough for sockets, and needs no quoting in any config.
var plainPath = regexp.MustCompile(`^[A-Za-z0-9/._-]{1,48}$`)

// lockDir keeps two of `up` and `down` from running at once.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	return flock.Dir(ctx, dir, func() { fmt.Fprintln(os.Stderr, "Waiting for another `yurt up` or `yurt down` to finish") })
}

// requireOwnOrEmpty comes before anything is written, the lock included.
func requireOwnOrEmpty(dir string) error {
	if _, err := Open(dir); !errors.Is(err, ErrNoStack) {
		return err
	}
	entries, err := os.ReadDir(dir)
	if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() != "lost+found" && entry.Name() != flock.Name }) {
		return fmt.Errorf("%s holds other files; give the stack an empty or new directory", dir)
	}
	return err
}

// create starts a stack in an empty directory, which root then owns.
func create(dir string) (*Stack, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	// Checked again, since until now its last owner could have added to it.
	if err := errors.Join(os.Chown(dir, 0, 0), os.Chmod(dir, 0o755), requireOwnOrEmpty(dir)); err != nil {
		return nil, err
	}
	s := &Stack{Dir: dir, settings: settings{Version: formatVersion, Root: dir, Hypervisor: slot.AutoHypervisor}}
	if !plainPath.MatchString(dir) || !setup.Reachable(dir) || !onlyRootCanMove(dir) {
		s.Root = "/run/yurt-" + shortHash(dir)
	}
	// The default stack has the first block to itself, so its address is predictable.
	for attempt := range blocks {
		if s.Block = 0; dir != DefaultDir || attempt > 0 {
			s.Block = 1 + (int(crc32.ChecksumIEEE([]byte(dir)))+attempt)%(blocks-1)
		}
		if s.busyPort() == nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("no %d loopback ports in a row are free above %d", portCount, firstPort)
}

// onlyRootCanMove reports whether the path will always lead to dir. Whoever could
// put another directory there would choose what the supervisor runs as root.
func onlyRootCanMove(dir string) bool {
	for dir != "/" {
		dir = filepath.Dir(dir)
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 && stat.Mode&unix.S_ISVTX == 0 {
			return false
		}
	}
	return true
}

func (s *Stack) aliased() bool { return s.Root == "/run/yurt-"+shortHash(s.Dir) }

// layOut saves the settings and makes the directories that every service needs.
func (s *Stack) layOut() error {
	if err := atomicfile.WriteJSON(s.path(settingsFile), s.settings, atomicfile.Options{Mode: 0o644}); err != nil {
		return err
	}
	for name, mode := range map[string]os.FileMode{
		"bin": 0o755, "certs": 0o755, "conf": 0o755, "data": 0o755, "logs": 0o755, "run": 0o755, "plugins": 0o700, "secrets": 0o700,
	} {
		if err := os.MkdirAll(s.path(name), mode); err != nil {
			return err
		}
	}
	if !s.aliased() {
		return nil
	}
	if err := os.MkdirAll(s.Root, 0o755); err != nil {
		return err
	}
	if mounted, err := volume.IsMountPoint(s.Root); mounted || err != nil {
		return err
	}
	if err := unix.Mount(s.Dir, s.Root, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("make %s reachable as %s: %w", s.Dir, s.Root, err)
	}
	return unix.Mount("", s.Root, "", unix.MS_PRIVATE, "")
}

// privateDir makes a directory that only uid can enter, and returns its shared path.
func (s *Stack) privateDir(uid int, parts ...string) (string, error) {
	if err := os.MkdirAll(s.path(parts...), 0o700); err != nil {
		return "", err
	}
	return s.shared(parts...), os.Chown(s.path(parts...), uid, -1)
}
