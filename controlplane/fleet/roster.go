package fleet

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Host is one machine that runs VMs.
type Host struct {
	Name string
	// Healthy is set unless it is lost, or has said that it is unwell. Silent is set while its gateway does not answer.
	Healthy, Silent bool
	// Lost is set from when its sandboxes were marked as failed until it answers again.
	Lost, Draining bool
	MemoryMB       int
	Hypervisor     string
	// Class is a digest of the snapshots' class that it can restore.
	Class            string
	SharedStore      bool
	address, gateway string
}

// Open reports whether it should be given a sandbox.
func (h Host) Open() bool { return h.Healthy && !h.Silent && !h.Draining }

// Roster is the hosts, with what a create would otherwise go through them all for.
// It is shared, and is never changed.
type Roster struct {
	// These are in the order of their names. Like the next three, they leave out the hosts that are lost.
	Hosts            []Host
	Names, Templates []string
	// LargestMB is the most memory that a host has.
	LargestMB int
	// Class is that of every host, or "" if they differ.
	Class string
	// SharedStore is set if every host has one.
	SharedStore bool

	// Unrecorded has the listings that the record lacks, or has an older form of.
	Unrecorded []hostapi.Listing
	// Departed names the lost hosts that the directory has dropped.
	Departed []string

	byName map[string]Host
	// unheard names the open hosts whose capacity the directory cannot be trusted for.
	unheard []string
}

func newRoster(heard hearsay) *Roster {
	r, listings, templates := &Roster{byName: map[string]Host{}}, map[string]hostapi.Listing{}, map[string]bool{}
	if heard.blind {
		// Another replica may still be in touch with the directory.
		maps.Copy(listings, heard.listed)
		maps.Copy(listings, heard.recorded)
	} else {
		maps.Copy(listings, heard.recorded)
		maps.Copy(listings, heard.listed)
	}
	for _, name := range slices.Sorted(maps.Keys(listings)) {
		listing := listings[name]
		if heard.blind {
			listing.Health = hostapi.Unheard
		}
		host := Host{
			Name: name, Silent: heard.silent[name], Lost: heard.lost[name], Draining: heard.draining[name],
			Healthy:     listing.Health != hostapi.Sick && !heard.lost[name],
			MemoryMB:    number(listing.Meta[hostapi.MetaMemoryMB]),
			Hypervisor:  listing.Meta[hostapi.MetaHypervisor],
			Class:       listing.Meta[hostapi.MetaClass],
			SharedStore: listing.Meta[hostapi.MetaSharedStore] == "true",
			address:     listing.Address,
			gateway:     listing.Meta[hostapi.MetaGateway],
		}
		r.byName[name] = host
		if heard.recorded != nil && !sameListing(listing, heard.recorded[name]) && !heard.blind {
			r.Unrecorded = append(r.Unrecorded, listing)
		}
		if _, listed := heard.listed[name]; host.Lost && !listed && heard.listed != nil && !heard.blind {
			r.Departed = append(r.Departed, name)
		}
		if host.Lost {
			continue
		}
		r.add(host)
		if listing.Health == hostapi.Unheard && host.Open() {
			r.unheard = append(r.unheard, name)
		}
		for _, tag := range listing.Tags {
			if template, ok := strings.CutPrefix(tag, hostapi.TemplateTag); ok {
				templates[template] = true
			}
		}
	}
	r.Templates = slices.Sorted(maps.Keys(templates))
	return r
}

func (r *Roster) add(host Host) {
	if len(r.Hosts) == 0 {
		r.Class, r.SharedStore = host.Class, true
	} else if host.Class != r.Class {
		r.Class = ""
	}
	r.Hosts, r.Names = append(r.Hosts, host), append(r.Names, host.Name)
	r.LargestMB, r.SharedStore = max(r.LargestMB, host.MemoryMB), r.SharedStore && host.SharedStore
}

// All includes the hosts that are lost.
func (r *Roster) All() iter.Seq[Host] { return maps.Values(r.byName) }

func sameListing(a, b hostapi.Listing) bool {
	return a.Address == b.Address && maps.Equal(a.Meta, b.Meta) && slices.Equal(a.Tags, b.Tags)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// Roster is empty until the fleet is Loaded.
func (f *Fleet) Roster() *Roster {
	if roster := f.roster.Load(); roster != nil {
		return roster
	}
	return &Roster{}
}

// Hosts lists those that are not lost, healthy or not. The caller must not change it.
func (f *Fleet) Hosts() []Host { return f.Roster().Hosts }

// Host finds one, even if it is lost.
func (f *Fleet) Host(name string) (Host, bool) {
	host, known := f.Roster().byName[name]
	return host, known
}
