package egress

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/yurt-sandbox/yurt/internal/duplex"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAHalfClosedClientGetsItsReply(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		w := newWorld(t, options{})
		w.serve(v, sayOK)
		var conn net.Conn
		if g := w.newGuest(); v == plainHTTP {
			conn = g.connect()
		} else {
			conn = g.connectTLS()
		}
		Must(io.WriteString(conn, requestHead+"\r\n"))(t)
		Check(t, duplex.CloseWrite(conn))
		Contains(t, "the reply", string(Must(io.ReadAll(conn))(t)), "\r\n\r\nok")
	}, plainHTTP, overHTTP1)
}

func TestAClientThatHangsUpCancelsItsRequest(t *testing.T) {
	w := newWorld(t, options{})
	entered, cancelled := make(chan struct{}), make(chan struct{})
	w.serve(plainHTTP, func(_ http.ResponseWriter, in *http.Request) {
		close(entered)
		<-in.Context().Done()
		close(cancelled)
	})
	conn := w.newGuest().connect()
	Must(io.WriteString(conn, requestHead+"\r\n"))(t)
	await(t, "the request", entered)
	Check(t, conn.Close())
	await(t, "the request's end", cancelled)
}
