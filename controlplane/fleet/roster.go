package fleet

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Host is one machine that runs VMs.
type Host struct {
	Name     string
	Healthy  bool
	MemoryMB int
	// Class is a digest of the snapshots' class that it can restore.
	Class            string
	SharedStore      bool
	address, gateway string
}

// Roster is every host, healthy or not, with what a create would otherwise go through
// them all for. It is shared, and is never changed.
type Roster struct {
	// These are in the order of their names.
	Hosts            []Host
	Names, Templates []string
	// LargestMB is the most memory that a host has.
	LargestMB int
	// Class is that of every host, or "" if they differ.
	Class string
	// SharedStore is set if every host has one.
	SharedStore bool

	byName map[string]Host
}

func newRoster(entries []*consul.ServiceEntry) *Roster {
	r, templates := &Roster{byName: map[string]Host{}}, map[string]bool{}
	for _, entry := range entries {
		meta := entry.Service.Meta
		r.byName[meta[hostapi.MetaHost]] = Host{
			Name:        meta[hostapi.MetaHost],
			Healthy:     entry.Checks.AggregatedStatus() == consul.HealthPassing,
			MemoryMB:    number(meta[hostapi.MetaMemoryMB]),
			Class:       meta[hostapi.MetaClass],
			SharedStore: meta[hostapi.MetaSharedStore] == "true",
			address:     net.JoinHostPort(entry.Service.Address, strconv.Itoa(entry.Service.Port)),
			gateway:     meta[hostapi.MetaGateway],
		}
		for _, tag := range entry.Service.Tags {
			if template, ok := strings.CutPrefix(tag, hostapi.TemplateTag); ok {
				templates[template] = true
			}
		}
	}
	r.Names, r.Templates = slices.Sorted(maps.Keys(r.byName)), slices.Sorted(maps.Keys(templates))
	for i, name := range r.Names {
		host := r.byName[name]
		if i == 0 {
			r.Class, r.SharedStore = host.Class, true
		} else if host.Class != r.Class {
			r.Class = ""
		}
		r.Hosts, r.LargestMB, r.SharedStore = append(r.Hosts, host), max(r.LargestMB, host.MemoryMB), r.SharedStore && host.SharedStore
	}
	return r
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// Roster is empty until Consul has answered.
func (f *Fleet) Roster() *Roster {
	if roster := f.roster.Load(); roster != nil {
		return roster
	}
	return &Roster{}
}

// Hosts lists every host, healthy or not. The caller must not change it.
func (f *Fleet) Hosts() []Host { return f.Roster().Hosts }

// Host finds one, healthy or not.
func (f *Fleet) Host(name string) (Host, bool) {
	host, known := f.Roster().byName[name]
	return host, known
}
