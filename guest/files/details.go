package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// described adds the details, if the request asks for them.
func (r request) described(path string) (agent.FileResult, error) {
	result, err := described(path)
	if err == nil && r.Detail {
		addDetails(&result.Entries[0], path)
	}
	return result, err
}

// addDetails leaves out what cannot be read, since the rest of the entry still holds.
func addDetails(entry *agent.Entry, path string) {
	if entry.Mode&fs.ModeSymlink != 0 {
		resolved, err := filepath.EvalSymlinks(path)
		if info, statErr := os.Stat(path); err == nil && statErr == nil {
			entry.Leads = &agent.Destination{Path: []byte(resolved), Mode: info.Mode()}
		}
	}
	entry.Labels = readLabels(path)
}

func readLabels(path string) (labels agent.Labels) {
	size, err := unix.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil
	}
	names, value := make([]byte, size), make([]byte, agent.MaxLabelBytes)
	if size, err = unix.Listxattr(path, names); err != nil {
		return nil
	}
	room := agent.MaxLabelBytes
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		label, ours := strings.CutPrefix(name, agent.LabelPrefix)
		if !ours {
			continue
		}
		if n, err := unix.Getxattr(path, name, value); err == nil && len(name)+n <= room {
			if labels == nil {
				labels = agent.Labels{}
			}
			labels[label], room = string(value[:n]), room-len(name)-n
		}
	}
	return labels
}

func (r request) writeLabels(fd int) error {
	for name, value := range r.Labels {
		err := unix.Fsetxattr(fd, agent.LabelPrefix+name, []byte(value), 0)
		var space unix.Statfs_t
		switch {
		// ext4 says the same when a file's one block of attributes is full.
		case errors.Is(err, unix.ENOSPC) && unix.Fstatfs(fd, &space) == nil && space.Bavail > 0:
			return agent.Errorf(agent.CodeInvalid, "%s: its file system cannot hold this much metadata on one file", r.path)
		case errors.Is(err, unix.ENOTSUP):
			return agent.Errorf(agent.CodeFileRefused, "%s: its file system has no extended attributes, which metadata needs", r.path)
		case err != nil:
			return err
		}
	}
	return nil
}
