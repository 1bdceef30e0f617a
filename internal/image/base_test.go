package image

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestBaseDisk(t *testing.T) {
	disk := must(LoadBase(t.Context(), t.Output()))(t)
	info := must(os.Stat(disk.Path))(t)
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; info.Size() != 1<<30 || used > 1<<29 {
		t.Errorf("the disk takes %d bytes of its %d, want a sparse 1 GiB", used, info.Size())
	}
	if got := must(fileDigest(disk.Path))(t); got != disk.Digest {
		t.Errorf("the digest is %s, but %s was stored", got, disk.Digest)
	}

	for _, tc := range []struct {
		request, text string
		present       bool
	}{
		{"features", "resize_inode", true},
		{"features", "orphan_file", false},
		{"cat /etc/passwd", "user:x:1000:1000::/home/user:/bin/bash", true},
		{"cat /etc/sudoers.d/user", "NOPASSWD", true},
		{"cat /etc/hostname", "sandbox", true},
		{"cat /etc/resolv.conf", "nameserver", false},
		{"cat /etc/apt/sources.list", "bookworm-security", true},
		{"cat /etc/apt/sources.list", "signed-by", false},
		{"stat /etc/machine-id", "Size: 0\n", true},
		{"stat /usr/bin/python", "symlink", true},
		{"ls /usr/lib/python3.11", "EXTERNALLY-MANAGED", false},
		{"ls /usr/lib/python3.11/__pycache__", "argparse", true},
		{"ls /usr/share/man/man1", ".gz", false},
		{"ls /var/lib/apt/lists", "Packages", false},
	} {
		output := must(exec.CommandContext(t.Context(), "/sbin/debugfs", "-R", tc.request, disk.Path).Output())(t)
		if strings.Contains(string(output), tc.text) != tc.present {
			t.Errorf("%s: want %q present: %t, got:\n%s", tc.request, tc.text, tc.present, output)
		}
	}
}
