package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	tailLines = 20
	// With less than this free, a failure is blamed on the disk whatever the
	// tool said.
	nearlyFull = 32 << 20
)

// runTool runs a build tool in PID and mount namespaces of its own. However it
// ends, its children and its mounts end with it, so removing its directory
// afterwards can never reach into a mounted /dev.
func runTool(ctx context.Context, env []string, path string, args ...string) error {
	if os.Geteuid() != 0 {
		return errors.New("building it needs root")
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(toolEnv(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	// Pdeathsig follows the thread, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := cmd.CombinedOutput()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		tail := strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
		return fmt.Errorf("%s: %w\n%s", filepath.Base(path), err, tail)
	}
	return nil
}

// toolEnv passes on only how to reach the network. Packages' install scripts
// inherit it, and the likes of PYTHONDONTWRITEBYTECODE would change the image.
func toolEnv() []string {
	env := []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL=C.UTF-8"}
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		for _, spelling := range []string{strings.ToUpper(name), name} {
			if value := os.Getenv(spelling); value != "" {
				env = append(env, name+"="+value)
			}
		}
	}
	return env
}

// nameFullDisk says so when the disk is why a build failed, which apt and dpkg
// tend to bury under the errors that follow from it.
func nameFullDisk(err error, dir string) error {
	text := strings.ToLower(err.Error())
	var stat unix.Statfs_t
	if strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, "enough free space") ||
		(unix.Statfs(dir, &stat) == nil && stat.Bavail*uint64(stat.Bsize) < nearlyFull) {
		return fmt.Errorf("the disk that holds %s is full (free 2 GiB, or set YURT_CACHE_DIR): %w", dir, err)
	}
	return err
}
