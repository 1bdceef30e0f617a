package egress

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
)

// What one sandbox may use.
const (
	// maxSockets counts both ends, so a relayed connection takes two.
	maxSockets = 1024
	// assuredSockets are a sandbox's even when the pool is empty.
	assuredSockets = 32
	maxRequests    = 256
	maxUDPFlows    = 128
	maxLookups     = 64
	maxHeaderBytes = 64 << 10
	// maxLargeDecoders bounds the br and zstd replies being scrubbed, at up to 16 MiB each.
	maxLargeDecoders = 4

	// A unit of work is about a request's. TLS with the guest or an origin costs more.
	workPerSecond, handshakeWork, dialWork = 2000, 5, 5
	// A path costs a unit for each of these, since every pattern may scan it.
	pathBytesPerWork   = 512
	byteBurst          = 1 << 20
	datagramsPerSecond = 20_000

	// Labels can carry data to whoever runs a domain's name servers, so new names
	// under a wildcard come slowly. Under "*" the guest has better ways out.
	wildcardNamesPerSecond, wildcardNameBurst = 2, 64
	anyNamesPerSecond, anyNameBurst           = 100, 1000
	maxNames                                  = 4096

	// Refusals beyond this rate are counted and not listed.
	refusalsPerSecond, refusalBurst = 50, 1000

	handshakeTimeout = 30 * time.Second
	idleTimeout      = 90 * time.Second
)

// newWorkLimiter gives more than workPerSecond in proportion as an operator has given
// more than the default bandwidth: both are the sandbox's share of the gateway's CPU.
func newWorkLimiter(bytesPerSecond rate.Limit) *rate.Limiter {
	const usual = upstream.DefaultMegabits * 1e6 / 8
	return rate.NewLimiter(workPerSecond*max(1, bytesPerSecond/usual), workPerSecond)
}

// SocketPool bounds the sockets of all sandboxes together, beyond each one's assured few.
type SocketPool struct {
	mu   sync.Mutex
	free int
}

// NewSocketPool returns a pool of size sockets.
func NewSocketPool(size int) *SocketPool { return &SocketPool{free: size} }

// budget is one sandbox's sockets. The pool's lock guards it.
type budget struct {
	pool *SocketPool
	used int
}

func (b *budget) take() (release func(), ok bool) {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	if b.used >= maxSockets || b.used >= assuredSockets && b.pool.free == 0 {
		return nil, false
	}
	if b.used++; b.used > assuredSockets {
		b.pool.free--
	}
	return sync.OnceFunc(func() {
		b.pool.mu.Lock()
		defer b.pool.mu.Unlock()
		if b.used--; b.used >= assuredSockets {
			b.pool.free++
		}
	}), true
}

// slots is a semaphore, whose take refuses instead of waiting.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) await(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) release() { <-s }
