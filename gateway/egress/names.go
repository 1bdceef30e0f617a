package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/policy"
)

const (
	minLookupTTL    = time.Second
	failedLookupTTL = 5 * time.Second
)

// aliasRange is reserved for benchmarks, so no origin is in it.
var aliasRange = netip.MustParsePrefix("198.18.0.0/15")

// names gives each name an alias address, and never shows the guest a real one. So
// the address that a guest dials says which name it means, even where names share
// an origin's address or have only IPv6, and no DNS reply can widen its reach.
type names struct {
	mu       sync.Mutex
	aliases  *simplelru.LRU[netip.Addr, policy.Host]
	lookups  *simplelru.LRU[policy.Host, lookup]
	inFlight singleflight.Group

	wildcard, any *rate.Limiter
}

type lookup struct {
	addresses []netip.Addr
	err       error
	until     time.Time
}

func newNames() *names {
	n := &names{wildcard: rate.NewLimiter(wildcardNamesPerSecond, wildcardNameBurst), any: rate.NewLimiter(anyNamesPerSecond, anyNameBurst)}
	n.aliases, _ = simplelru.NewLRU[netip.Addr, policy.Host](maxNames, nil)
	n.lookups, _ = simplelru.NewLRU[policy.Host, lookup](maxNames, nil)
	return n
}

// alias comes from a hash, so that a name keeps its address across restarts and hosts.
func (n *names) alias(host policy.Host) netip.Addr {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(host.Name()))
	base := aliasRange.Addr().As4()
	n.mu.Lock()
	defer n.mu.Unlock()
	for offset := hash.Sum32(); ; offset++ {
		var address [4]byte
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(base[:])|offset%(1<<(32-aliasRange.Bits())))
		if holder, taken := n.aliases.Peek(netip.AddrFrom4(address)); !taken || holder == host {
			n.aliases.Add(netip.AddrFrom4(address), host)
			return netip.AddrFrom4(address)
		}
	}
}

// target is what the guest means by dialling address.
func (n *names) target(address netip.AddrPort) policy.Target {
	n.mu.Lock()
	defer n.mu.Unlock()
	host, isAlias := n.aliases.Get(address.Addr().Unmap())
	if !isAlias {
		host = policy.HostAt(address.Addr())
	}
	return policy.Target{Host: host, Port: address.Port()}
}

// mayAsk guards every upstream query, whether DNS, SNI or a Host header prompts it.
func (s *Sandbox) mayAsk(host policy.Host) *refusal {
	verdict := s.rules.Load().policy.DecideLookup(host)
	if verdict.Action == policy.Deny {
		return denied(verdict.Rule)
	}
	s.names.mu.Lock()
	defer s.names.mu.Unlock()
	if s.names.lookups.Contains(host) {
		return nil
	}
	if verdict.Basis == policy.ByWildcard && !s.names.wildcard.Allow() || verdict.Basis == policy.ByStar && !s.names.any.Allow() {
		return tooMany("the sandbox has looked up too many new names under a wildcard")
	}
	s.names.lookups.Add(host, lookup{})
	return nil
}

// resolve fails with a *refusal or one of upstream's errors. Behind a proxy, a
// name that this host cannot resolve has no addresses and no error.
func (s *Sandbox) resolve(ctx context.Context, host policy.Host) ([]netip.Addr, error) {
	if host.Address().IsValid() {
		return []netip.Addr{host.Address()}, nil
	}
	if refused := s.mayAsk(host); refused != nil {
		return nil, refused
	}
	select {
	case result := <-s.names.inFlight.DoChan(host.Name(), func() (any, error) { return s.lookUp(host), nil }):
		found := result.Val.(lookup)
		return found.addresses, found.err
	case <-ctx.Done():
		return nil, upstream.ErrNoResolver
	}
}

func (s *Sandbox) lookUp(host policy.Host) lookup {
	s.names.mu.Lock()
	found, _ := s.names.lookups.Get(host)
	s.names.mu.Unlock()
	if time.Now().Before(found.until) {
		return found
	}
	release, ok := s.sockets.take()
	if !ok {
		return lookup{err: tooManySockets()}
	}
	defer release()
	var ttl time.Duration
	found.addresses, ttl, found.err = s.Network.Resolve(s.life, host.Name())
	switch {
	case found.err != nil && s.Network.Proxy() != nil:
		ttl, found.err = time.Minute, nil
	case found.err != nil && !errors.Is(found.err, upstream.ErrNoResolver):
		ttl = failedLookupTTL
	}
	found.until = time.Now().Add(max(ttl, minLookupTTL))
	s.names.mu.Lock()
	defer s.names.mu.Unlock()
	s.names.lookups.Add(host, found)
	return found
}
