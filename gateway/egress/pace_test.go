package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/time/rate"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestBytesAndHandshakesCountAgainstTheirOwnSandbox(t *testing.T) {
	const size = byteBurst / 4
	w := newWorld(t, options{bytesPerSecond: 1})
	w.serve(overHTTP1, func(out http.ResponseWriter, in *http.Request) {
		_, _ = io.Copy(io.Discard, in.Body)
		_, _ = io.Copy(out, repeated(noise, size))
	})
	busy, neighbour := w.newGuest(), w.newGuest()
	// With next to no refill, what is left shows what was charged.
	busy.work.SetLimit(1e-9)
	c := busy.client(overHTTP1)
	reply := Must(c.RoundTrip(c.request(http.MethodPost, "/", repeated(noise, size))))(t)
	defer reply.Body.Close()
	Equal(t, "the size", Must(io.Copy(io.Discard, reply.Body))(t), size)

	if spent := byteBurst - int(busy.bytes.Tokens()); spent < 2*size {
		t.Errorf("%d bytes were counted, of at least %d", spent, 2*size)
	}
	if spent := workPerSecond - int(busy.work.Tokens()); spent <= handshakeWork+dialWork {
		t.Errorf("a request and its two handshakes cost %d", spent)
	}
	Equal(t, "the neighbour's allowance", neighbour.bytes.Tokens(), byteBurst)
}

func TestALongPathCostsMoreWork(t *testing.T) {
	const extraWork = 12
	w := newWorld(t, options{})
	w.serve(overHTTP1, sayOK)
	g := w.newGuest()
	g.work.SetLimit(1e-9)
	c := g.client(overHTTP1)
	w.wantStatus("a short path", c.get("/"), http.StatusOK)
	before := int(g.work.Tokens())
	w.wantStatus("a long path", c.get("/"+strings.Repeat("a", extraWork*pathBytesPerWork)), http.StatusOK)
	if spent := before - int(g.work.Tokens()); spent < extraWork {
		t.Errorf("a long path cost %d", spent)
	}
}

func TestMoreBandwidthAllowsMoreWork(t *testing.T) {
	for megabits, want := range map[rate.Limit]rate.Limit{1: 2000, 1000: 2000, 1500: 3000, 10_000: 20_000} {
		g := newWorld(t, options{bytesPerSecond: megabits * 1e6 / 8}).newGuest()
		Equal(t, fmt.Sprint("the work a second at ", megabits, " Mbit/s"), g.work.Limit(), want)
	}
}
