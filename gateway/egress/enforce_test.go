package egress

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// tightening is a pair of policies, of which only the first lets securedPath through as it is.
type tightening func(*guest) (loose, tight *Rules)

func forbidHost(g *guest) (loose, tight *Rules) {
	return g.compile(api.Hosts(g.w.host(originName))...), g.compile()
}

func forbidPath(g *guest) (loose, tight *Rules) {
	return g.compile(api.Hosts(g.w.host(originName))...), g.compile(api.Rule{Host: g.w.host(originName), Paths: []string{"/open"}})
}

func revokeCredential(g *guest) (loose, tight *Rules) {
	loose = g.withCredential().rules.Load()
	g.credentials = nil
	return loose, g.compile(api.Hosts(g.w.host(originName))...)
}

// keepAsking calls ask from several clients until stop.
func (g *guest) keepAsking(v wire, ask func(client)) (stop func()) {
	ctx, cancel := context.WithCancel(g.w.Context())
	var workers sync.WaitGroup
	for range 6 {
		c := g.client(v)
		workers.Go(func() {
			defer c.CloseIdleConnections()
			for ctx.Err() == nil {
				ask(c)
			}
		})
	}
	stop = func() { cancel(); workers.Wait() }
	g.w.Cleanup(stop)
	return stop
}

func askOftenAfresh(c client) {
	if c.get(securedPath); rand.N(4) == 0 {
		c.CloseIdleConnections()
	}
}

func signal(events chan<- struct{}) {
	select {
	case events <- struct{}{}:
	default:
	}
}

func drain(events <-chan struct{}) {
	select {
	case <-events:
	default:
	}
}

// The origin answers nothing, so a request that it holds after Enforce is one that
// got past it, whether it began before, during or after the call.
func TestEnforceRacesNewConnections(t *testing.T) {
	for name, tighten := range map[string]tightening{"host": forbidHost, "path": forbidPath, "credential": revokeCredential} {
		t.Run(name, func(t *testing.T) {
			overEach(t, func(t *testing.T, v wire) {
				w := newWorld(t, options{})
				var held atomic.Int64
				arrived := make(chan struct{}, 1)
				w.serve(v, func(_ http.ResponseWriter, in *http.Request) {
					if name == "credential" && in.Header.Get("Authorization") == "" {
						return
					}
					held.Add(1)
					defer held.Add(-1)
					signal(arrived)
					<-in.Context().Done()
				})
				g := w.newGuest()
				loose, tight := tighten(g)
				g.Enforce(tight)
				stop := g.keepAsking(v, askOftenAfresh)
				for range 15 {
					g.Enforce(loose)
					await(t, "an allowed request", arrived)
					g.Enforce(tight)
					settles(t, "the number of forbidden requests at the origin", func() int { return int(held.Load()) }, 0)
					drain(arrived)
				}
				stop()
				after := g.client(v).get(securedPath)
				Equal(t, "a later request is refused", after.status == http.StatusForbidden, name != "credential")
			}, overHTTP1, overHTTP2)
		})
	}
}
