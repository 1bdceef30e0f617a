package egress

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// In full duplex, net/http leaves the rest of a request's body to the handler.
func TestReplyBeforeTheBodyLeavesTheConnectionSound(t *testing.T) {
	for name, want := range map[string]int{"early origin": http.StatusUnauthorized, "no origin": http.StatusBadGateway} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			if want == http.StatusBadGateway {
				w.greeted.Store(new(func() { panic(http.ErrAbortHandler) }))
			}
			w.serve(overHTTP1, func(out http.ResponseWriter, _ *http.Request) {
				out.Header().Set("Connection", "close")
				out.WriteHeader(want)
			})
			g := w.newGuest()
			for range 10 {
				conn := g.connectTLS()
				replies := bufio.NewReader(conn)
				for range 2 {
					Must(fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: %s\r\nContent-Length: 4\r\n\r\nbody", originName))(t)
					reply := Must(http.ReadResponse(replies, nil))(t)
					Must(io.Copy(io.Discard, reply.Body))(t)
					if Equal(t, "the status", reply.StatusCode, want); reply.Close {
						break
					}
				}
			}
		})
	}
}
