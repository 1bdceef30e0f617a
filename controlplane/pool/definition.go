package pool

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
)

// Definition is a pool of direct mode. Its settings are named as the pool job's variables are.
type Definition struct {
	Template string `json:"template"`
	Warm     int    `json:"warm"`
	WarmMax  int    `json:"warm_max"`
	VCPUs    int    `json:"vcpus"`
	MemoryMB int    `json:"memory_mb"`
	DiskMB   int    `json:"disk_mb"`
}

// DefaultDefinition has the pool job's defaults.
var DefaultDefinition = Definition{
	Template: api.DefaultTemplate, Warm: 2,
	VCPUs: task.DefaultResources.VCPUs, MemoryMB: task.DefaultResources.MemoryMB, DiskMB: task.DefaultResources.DiskMB,
}

// Set changes one setting, given as NAME=VALUE.
func (d *Definition) Set(setting string) (err error) {
	name, value, _ := strings.Cut(setting, "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	number := map[string]*int{"warm": &d.Warm, "warm_max": &d.WarmMax, "vcpus": &d.VCPUs, "memory_mb": &d.MemoryMB, "disk_mb": &d.DiskMB}[name]
	switch {
	case number == nil && name != "template":
		return fmt.Errorf("%q is not one of template, warm, warm_max, vcpus, memory_mb and disk_mb", name)
	case value == "":
		return fmt.Errorf("%s needs a value, as in %[1]s=VALUE", name)
	case number == nil:
		d.Template = value
	default:
		if *number, err = strconv.Atoi(value); err != nil {
			return fmt.Errorf("%s is %q, and must be a whole number", name, value)
		}
	}
	return nil
}

// Pool checks the definition, and gives it a name.
func (d Definition) Pool(name string) Pool {
	p := Pool{Name: name, Warm: d.Warm, WarmMax: d.WarmMax}
	p.Shape, p.Invalid = task.Config{Pool: name, Template: d.Template, VCPUs: d.VCPUs, MemoryMB: d.MemoryMB, DiskMB: d.DiskMB}.SizedShape()
	// Only a new shape needs new slots.
	digest := sha256.Sum256(fmt.Append(nil, p.Shape))
	p.Revision = int64(binary.BigEndian.Uint64(digest[:]))
	switch {
	case name == "" || IsImplicit(name):
		p.Invalid = fmt.Errorf("it needs a name, and those that start with %q are reserved", implicitPrefix)
	case d.VCPUs < 1 || d.MemoryMB < 128 || d.DiskMB < 1024:
		p.Invalid = fmt.Errorf("it has vcpus=%d, memory_mb=%d and disk_mb=%d, and needs at least 1, 128 and 1024", d.VCPUs, d.MemoryMB, d.DiskMB)
	case d.Warm < 0 || d.Warm > maxWarm:
		p.Invalid = fmt.Errorf("warm is %d, and must be from 0 to %d", d.Warm, maxWarm)
	case d.WarmMax != 0 && (d.WarmMax < d.Warm || d.WarmMax > maxWarm):
		p.Invalid = fmt.Errorf("warm_max is %d, and must be 0, or from %d to %d", d.WarmMax, d.Warm, maxWarm)
	}
	return p
}
