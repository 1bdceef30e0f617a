package hostapi

import (
	"crypto/sha256"
	"fmt"
)

// What a host publishes to Consul: one HostService, and one PoolService for each
// pool that has a slot there. Figures go in service meta, because a change of meta
// wakes a blocking query and a change of a check's output does not.
const (
	HostService = "yurt-host"
	PoolService = "yurt-pool"

	// MetaHost is on both services.
	MetaHost = "host"

	MetaGateway    = "gateway"
	MetaHypervisor = "hypervisor"
	MetaMemoryMB   = "memory_mb"
	// MetaClass is the ClassDigest of the host's class.
	MetaClass = "class"
	// MetaSharedStore is "true" if other hosts can read what this one stores.
	MetaSharedStore = "shared_store"
	// TemplateTag prefixes the host's templates, which would not fit in meta.
	TemplateTag = "template:"

	MetaPool     = "pool"
	MetaWarm     = "warm"
	MetaStarting = "starting"
	MetaClaimed  = "claimed"
)

// ClassDigest stands for a class, which is too long for meta.
func ClassDigest(class string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(class))) }

// Listing is one of those services as it was published.
type Listing struct {
	// Address is that of the host's service.
	Address string            `json:"address"`
	Meta    map[string]string `json:"meta"`
	Tags    []string          `json:"tags,omitempty"`
	Health  Health            `json:"-"`
}

// Health is what a directory can say of a listing.
type Health int

// A listing is Unheard if it may be out of date, since whatever relays the host's word has failed.
const (
	Unheard Health = iota
	Well
	Sick
)
