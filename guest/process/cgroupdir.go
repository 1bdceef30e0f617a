package process

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A cgroupDir is an open cgroup, which stays in reach whatever the workload unmounts.
type cgroupDir int

const directoryFlags = unix.O_DIRECTORY | unix.O_CLOEXEC

func (d cgroupDir) makeChild(name string) (cgroupDir, error) {
	if err := unix.Mkdirat(int(d), name, 0o755); err != nil {
		return 0, fmt.Errorf("make the cgroup %s: %w", name, err)
	}
	fd, err := unix.Openat(int(d), name, directoryFlags, 0)
	if err != nil {
		d.removeChild(name)
		return 0, fmt.Errorf("open the cgroup %s: %w", name, err)
	}
	return cgroupDir(fd), nil
}

func (d cgroupDir) removeChild(name string) { _ = unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR) }

func (d cgroupDir) write(file, value string) error {
	fd, err := unix.Openat(int(d), file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("write %q to %s: %w", value, file, err)
	}
	return nil
}

// counter adds up the lines that start with keys, or with none reads a file of one
// number. What is missing is 0.
func (d cgroupDir) counter(file string, keys ...string) (sum uint64) {
	fd, err := unix.Openat(int(d), file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var text [4096]byte
	n, _ := unix.Read(fd, text[:])
	for line := range strings.Lines(string(text[:max(0, n)])) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if len(keys) == 0 {
			value = key
		} else if !slices.Contains(keys, key) {
			continue
		}
		number, _ := strconv.ParseUint(value, 10, 64)
		sum += number
	}
	return sum
}
