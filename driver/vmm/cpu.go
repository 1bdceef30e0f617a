package vmm

import (
	"bufio"
	"os"
	"slices"
	"strings"
)

// CPUInfo returns a field of the first processor in /proc/cpuinfo, or "".
func CPUInfo(field string) string {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// HardwareVirtualisation reports whether the CPU has what KVM needs to boot a
// stock kernel. Some machines have a /dev/kvm without it.
func HardwareVirtualisation() bool {
	flags := strings.Fields(CPUInfo("flags"))
	return slices.Contains(flags, "vmx") || slices.Contains(flags, "svm")
}
