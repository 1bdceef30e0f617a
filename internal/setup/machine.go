package setup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A machine is all that this package reads from its surroundings, so that tests
// can stand one up in a temporary directory.
type machine struct {
	tools       []tool
	root        string // what system paths such as /usr/sbin are relative to
	path        []string
	toolsDir    string
	privileged  bool
	noDownloads bool
}

func thisMachine() *machine {
	noDownloads := os.Getenv("YURT_NO_DOWNLOADS")
	return &machine{
		tools:       catalog,
		root:        "/",
		path:        filepath.SplitList(os.Getenv("PATH")),
		toolsDir:    ToolsDir(),
		privileged:  os.Geteuid() == 0,
		noDownloads: noDownloads != "" && noDownloads != "0",
	}
}

func (m *machine) system(path string) string { return filepath.Join(m.root, path) }

func (m *machine) binDir() string { return filepath.Join(m.toolsDir, "bin") }

// hasVirtualization asks the CPU, because /dev/kvm can exist and yet boot nothing.
func (m *machine) hasVirtualization() bool {
	cpuinfo, err := os.ReadFile(m.system("/proc/cpuinfo"))
	if err != nil {
		return false
	}
	for line := range strings.Lines(string(cpuinfo)) {
		if strings.HasPrefix(line, "flags") {
			flags := strings.Fields(line)
			return slices.Contains(flags, "vmx") || slices.Contains(flags, "svm")
		}
	}
	return false
}
