package egress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// hold has the guest take n more sockets, with connections that wait for a request's end.
func (g *guest) hold(n int) (conns []net.Conn) {
	want := g.socketsUsed() + n
	for range n {
		conn := g.connect()
		Must(io.WriteString(conn, "GET / HTTP/1.1\r\n"))(g.w)
		conns = append(conns, conn)
	}
	settles(g.w, "the number of sockets in use", g.socketsUsed, want)
	return conns
}

func (g *guest) wantNoMoreSockets() {
	g.w.Helper()
	conn, err := net.Dial("tcp", g.address)
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(Patience))
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		g.w.Errorf("a connection over the limit ended with %v, want a reset", err)
	}
	settles(g.w, "the number of refusals", func() int { return len(g.w.events(g)) }, 1)
	Equal(g.w, "the verdict", g.w.events(g)[0].Verdict, api.VerdictRateLimited)
}

func (w *world) freeSockets() int {
	w.services.Sockets.mu.Lock()
	defer w.services.Sockets.mu.Unlock()
	return w.services.Sockets.free
}

func TestSocketBudget(t *testing.T) {
	w := newWorld(t, options{})
	w.serve(overHTTP1, sayOK)
	g, neighbour := w.newGuest(), w.newGuest()
	held := g.hold(maxSockets)
	g.wantNoMoreSockets()
	w.wantStatus("the neighbour", neighbour.client(overHTTP1).get("/"), http.StatusOK)

	// The origin's end counts too.
	reset(held[0])
	settles(t, "the number of sockets in use", g.socketsUsed, maxSockets-1)
	c := g.client(overHTTP1)
	w.wantStatus("a request with one socket left", c.get("/"), http.StatusTooManyRequests)
	reset(held[1])
	settles(t, "the number of sockets in use", g.socketsUsed, maxSockets-1)
	w.wantStatus("a request with two sockets left", c.get("/"), http.StatusOK)
}

func TestEmptyPoolLeavesEachSandboxItsAssuredShare(t *testing.T) {
	const pool = 10
	w := newWorld(t, options{pool: pool})
	w.serve(overHTTP1, sayOK)
	g, neighbour := w.newGuest(), w.newGuest()
	g.hold(assuredSockets + pool)
	g.wantNoMoreSockets()

	neighbour.hold(assuredSockets - 2)
	w.wantStatus("the neighbour", neighbour.client(overHTTP1).get("/"), http.StatusOK)
	neighbour.wantNoMoreSockets()

	g.stop()
	settles(t, "the pool", w.freeSockets, pool)
	neighbour.hold(pool)
}

func TestRequestCap(t *testing.T) {
	w := newWorld(t, options{})
	entered, release, results := make(chan struct{}, maxRequests+1), make(chan struct{}), make(chan result, maxRequests)
	w.serve(overHTTP2, func(_ http.ResponseWriter, in *http.Request) {
		if in.URL.Path == "/held" {
			entered <- struct{}{}
			<-release
		}
	})
	g, neighbour := w.newGuest(), w.newGuest()
	c := g.client(overHTTP2)
	for range maxRequests {
		go func() { results <- c.get("/held") }()
		await(t, "a request to reach the origin", entered)
	}
	refused := g.client(overHTTP1).get("/")
	w.wantStatus("one request too many", refused, http.StatusTooManyRequests)
	Equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	w.wantStatus("the neighbour", neighbour.client(overHTTP2).get("/"), http.StatusOK)

	close(release)
	for range maxRequests {
		w.wantStatus("a held request", await(t, "a reply", results), http.StatusOK)
	}
	w.wantStatus("a later request", c.get("/"), http.StatusOK)
}

func TestNameTableIsBounded(t *testing.T) {
	w := newWorld(t, options{})
	w.serve(overHTTP1, sayOK)
	g, neighbour := w.newGuest(), w.newGuest()
	inUse, neighbours := g.alias(originName), neighbour.alias(originName)
	for i := range 3 * maxNames {
		name := fmt.Sprint("n", i, ".denied.test")
		Equal(t, "what an alias means", g.names.target(g.alias(name)).Host.Name(), name)
		if i%(maxNames/2) == 0 {
			Equal(t, "what an alias in use means", g.names.target(inUse).Host.Name(), originName)
		}
	}
	Equal(t, "the number of aliases", g.names.aliases.Len(), maxNames)
	Equal(t, "the number of cached lookups", g.names.lookups.Len(), 1)
	for _, name := range w.asked.take() {
		Equal(t, "a name sent upstream", name, originName)
	}
	Equal(t, "what the neighbour's alias means", neighbour.names.target(neighbours).Host.Name(), originName)
	w.wantStatus("the neighbour", neighbour.client(overHTTP1).get("/"), http.StatusOK)
}

func TestNewNamesUnderAWildcardAreRationed(t *testing.T) {
	w := newWorld(t, options{})
	w.serve(overHTTP1, sayOK)
	allow := api.Hosts(w.host("*." + originName))
	g, neighbour := w.newGuest(allow...), w.newGuest(allow...)
	// With no refill, the count does not depend on the machine's speed.
	g.names.wildcard.SetLimit(1e-9)
	for i := range 4 * wildcardNameBurst {
		g.alias(fmt.Sprint("n", i, ".", originName))
	}
	Equal(t, "the number of A and AAAA queries", len(w.asked.take()), 2*wildcardNameBurst)
	w.wantStatus("a new name in SNI", g.client(overHTTP1).getFrom("new."+originName, "/"), http.StatusTooManyRequests)
	w.wantStatus("a known name", g.client(overHTTP1).getFrom("n0."+originName, "/"), http.StatusOK)
	Equal(t, "what was asked since", w.asked.text(), "")
	w.wantStatus("the neighbour", neighbour.client(overHTTP1).getFrom("new."+originName, "/"), http.StatusOK)
}
