// Package task is the contract between a Nomad job and the yurt driver. The
// control plane checks pool jobs by the same rules that the driver applies.
package task

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/yurt-sandbox/yurt/api"
)

// Driver is the name that a job gives as its driver.
const Driver = "yurt"

// AwaitedKey is set in the meta of a slot's job if a sandbox waits for it.
const AwaitedKey = "yurt_awaited"

// The hypervisors.
const (
	Firecracker = "firecracker"
	QEMU        = "qemu"
)

// OverheadMB is what a task must reserve beyond its guest's memory: the hypervisor,
// and the host's page tables for the guest.
func OverheadMB(memoryMB int) int { return 64 + memoryMB/1024*8 }

// DefaultResources fills in whatever a request leaves unset.
var DefaultResources = api.Resources{VCPUs: 1, MemoryMB: 512, DiskMB: 8192}

// Config is a task's config block. It has either Pool or Command.
type Config struct {
	Pool       string   `json:"pool,omitempty"`
	Template   string   `json:"template,omitempty"`
	Hypervisor string   `json:"hypervisor,omitempty"`
	VCPUs      int      `json:"vcpus,omitempty"`
	MemoryMB   int      `json:"memory_mb,omitempty"`
	DiskMB     int      `json:"disk_mb,omitempty"`
	Overcommit bool     `json:"overcommit,omitempty"`
	Empty      bool     `json:"empty,omitempty"`
	Command    string   `json:"command,omitempty"`
	Args       []string `json:"args,omitempty"`
	WorkDir    string   `json:"work_dir,omitempty"`
}

// Shape is everything that decides which VM a slot holds.
type Shape struct {
	Template  string        `json:"template"`
	Resources api.Resources `json:"resources"`
	// Image takes the place of Template for a sandbox that was made from one.
	Image string `json:"image,omitempty"`
	// Hypervisor is empty when either will do.
	Hypervisor string `json:"hypervisor,omitempty"`
	// Hosts, if set, lists with commas the only ones that the slot may be on.
	Hosts string `json:"hosts,omitempty"`
}

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)

// ValidName reports whether name can be a pool's or a template's. Such names are
// safe in paths, job ids and Consul keys.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// Shape checks the config against the memory that its task reserves.
func (c Config) Shape(reservedMB int) (Shape, error) {
	shape := Shape{
		Template:   cmp.Or(c.Template, api.DefaultTemplate),
		Hypervisor: c.Hypervisor,
		Resources: api.Resources{
			VCPUs:    cmp.Or(c.VCPUs, DefaultResources.VCPUs),
			MemoryMB: cmp.Or(c.MemoryMB, reservedMB-OverheadMB(reservedMB)),
			DiskMB:   cmp.Or(c.DiskMB, DefaultResources.DiskMB),
		},
	}
	own, isOwn := shape.Own()
	if isOwn {
		shape.Template = own.String()
	}
	size := shape.Resources
	const nameRule = "must be up to 128 lowercase letters, digits, dots, dashes and underscores"
	switch {
	case (c.Pool == "") == (c.Command == ""):
		return shape, fmt.Errorf("config needs either command, to run one, or pool, to wait for the control plane")
	case c.Pool != "" && (len(c.Args) > 0 || c.WorkDir != ""):
		return shape, fmt.Errorf("args and work_dir go with command, not with pool")
	case c.Pool == "" && c.Empty:
		return shape, fmt.Errorf("empty goes with pool, not with command")
	case c.Pool != "" && !ValidName(c.Pool):
		return shape, fmt.Errorf("pool %q %s", c.Pool, nameRule)
	case isOwn && c.Pool == "":
		return shape, fmt.Errorf("a project's template goes with pool, not with command")
	case !isOwn && !ValidName(shape.Template):
		return shape, fmt.Errorf("template %q %s, or be a project's, as ORGANISATION/PROJECT/NAME:TAG", shape.Template, nameRule)
	case c.Hypervisor != "" && c.Hypervisor != Firecracker && c.Hypervisor != QEMU:
		return shape, fmt.Errorf("hypervisor is %q, and must be %q or %q", c.Hypervisor, Firecracker, QEMU)
	case size.VCPUs < 1 || size.VCPUs > 32:
		return shape, fmt.Errorf("vcpus is %d, and must be from 1 to 32", size.VCPUs)
	case size.MemoryMB < 128 || size.MemoryMB > 262144:
		return shape, fmt.Errorf("memory_mb (by default resources.memory less the overhead) is %d, and must be from 128 to 262144", size.MemoryMB)
	case size.DiskMB < 1024 || size.DiskMB > 262144:
		return shape, fmt.Errorf("disk_mb is %d, and must be from 1024 to 262144", size.DiskMB)
	case !c.Overcommit && reservedMB < size.MemoryMB+OverheadMB(size.MemoryMB):
		return shape, fmt.Errorf("resources.memory is %d, but a guest of %d MiB needs %d; raise it, or set overcommit = true",
			reservedMB, size.MemoryMB, size.MemoryMB+OverheadMB(size.MemoryMB))
	}
	return shape, nil
}
