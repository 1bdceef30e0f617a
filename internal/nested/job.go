package nested

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/internal/image"
)

// A job is what init.sh is told to do.
type job struct {
	cgroupVersion int
	dir           string
	command       []string
	// endMarker follows the command's output. Its first byte is one that text
	// never holds, so looking for it delays no output.
	endMarker string
}

func newJob(opts Options, argv []string) (job, error) {
	switch {
	case len(argv) == 0:
		return job{}, errors.New("no command")
	case opts.CgroupVersion != 1 && opts.CgroupVersion != 2:
		return job{}, fmt.Errorf("there is no cgroup version %d", opts.CgroupVersion)
	case opts.MemoryMB < 0:
		return job{}, fmt.Errorf("cannot have %d MB of memory", opts.MemoryMB)
	}
	for _, entry := range opts.Env {
		if strings.IndexByte(entry, '=') < 1 {
			return job{}, fmt.Errorf("environment entry %q is not NAME=value", entry)
		}
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return job{}, err
	}
	command := slices.Concat(
		[]string{"env", "-i", "--", "PATH=" + os.Getenv("PATH"), "HOME=/root", "TMPDIR=/scratch/tmp", "YURT_CACHE_DIR=" + image.CacheDir()},
		opts.Env,
		// Left to itself, busybox's env would take a path with "=" in it for a
		// variable, and prefer its own applets to the host's programs.
		[]string{"/usr/bin/setsid", "--"},
		argv,
	)
	if strings.ContainsRune(strings.Join(command, ""), 0) {
		return job{}, errors.New("arguments and environment cannot hold a NUL byte")
	}
	return job{cgroupVersion: opts.CgroupVersion, dir: dir, command: command, endMarker: "\xff" + rand.Text()}, nil
}

// script returns the job as assignments for init.sh to source.
func (j job) script(modulesDir string) []byte {
	return fmt.Appendf(nil, "cgroup_version=%d\nmodules_dir=%s\ndir=%s\nend_marker=%s\nset -- %s\n",
		j.cgroupVersion, quote(modulesDir), quote(j.dir), quote(j.endMarker), quote(j.command...))
}

func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
