package gateway

import (
	"context"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/proc"
)

const framesPerSecond = 10_000

// guests holds the connections to each guest for as long as its VM lives.
type guests struct {
	driver hostapi.Guests
	// known maps a hostapi.Sandbox to its *guest.
	known sync.Map
	// started is all that is known of a guest that has had no call since.
	started time.Time
}

type guest struct {
	conns *agent.Pool
	vm    *proc.Process
	// frames paces the guest, which could otherwise spend the host's CPU a byte at a time.
	frames *rate.Limiter
	// portReads is apart from it, so that a busy port does not hold up commands.
	portReads *rate.Limiter
	ports     *semaphore.Weighted
	calls     activity
}

func (g *guests) get(ctx context.Context, sandbox hostapi.Sandbox) (*guest, error) {
	if known, ok := g.known.Load(sandbox); ok {
		return known.(*guest), nil
	}
	first, err := g.driver.Dial(ctx, sandbox)
	if err != nil {
		return nil, err
	}
	fresh := &guest{vm: proc.Watch(first.VM), frames: rate.NewLimiter(framesPerSecond, framesPerSecond), conns: agent.NewPool(func(ctx context.Context) (net.Conn, error) {
		link, err := g.driver.Dial(ctx, sandbox)
		if err == nil {
			_ = link.VM.Close()
		}
		return link.Conn, err
	})}
	fresh.portReads, fresh.ports = rate.NewLimiter(framesPerSecond, framesPerSecond), semaphore.NewWeighted(api.MaxPortConnections)
	stored, raced := g.known.LoadOrStore(sandbox, fresh)
	winner := stored.(*guest)
	winner.conns.Put(first.Conn)
	if raced {
		// Closing its descriptor ends the spare watcher.
		_ = first.VM.Close()
		return winner, nil
	}
	go func() {
		<-fresh.vm.Done()
		g.known.Delete(sandbox)
		fresh.conns.Close()
	}()
	return fresh, nil
}

// RoundTrip implements agent.Transport.
func (g *guest) RoundTrip(ctx context.Context, request agent.Frame, receive func(agent.Frame) error) error {
	ctx, cancel := g.vm.WhileAlive(ctx)
	defer cancel()
	return g.conns.RoundTrip(ctx, request, func(frame agent.Frame) error {
		if err := g.frames.Wait(ctx); err != nil {
			return err
		}
		return receive(frame)
	})
}
