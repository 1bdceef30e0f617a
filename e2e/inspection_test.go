package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestInspection(t *testing.T) {
	g := newGuest(t, allowing("front.test", "back.test"))
	const ok, forbidden = http.StatusOK, http.StatusForbidden

	t.Run("every name in a request must agree", func(t *testing.T) {
		for _, c := range []struct {
			status int
			lines  []string
		}{
			{ok, []string{"GET https://FRONT.test/agreed HTTP/1.1", "Host: front.test:443"}},
			{forbidden, []string{"GET /fronted HTTP/1.1", "Host: back.test"}},
			{forbidden, []string{"GET https://back.test/fronted HTTP/1.1", "Host: front.test"}},
			{forbidden, []string{"GET https://front.test/fronted HTTP/1.1", "Host: back.test"}},
			{forbidden, []string{"GET /fronted HTTP/1.1", "Host: front.test:8443"}},
			{forbidden, []string{"GET /fronted HTTP/1.0"}},
			{http.StatusBadRequest, []string{"GET /fronted HTTP/1.1", "Host: front.test", "Host: back.test"}},
			{forbidden, []string{"POST /fronted HTTP/1.1", "Host: front.test", "Content-Length: 5", "Transfer-Encoding: chunked", "", "0"}},
			{forbidden, []string{"POST /fronted HTTP/1.0", "Host: front.test", "Transfer-Encoding: chunked", "", "0"}},
			{forbidden, []string{"CONNECT front.test:443 HTTP/1.1", "Host: front.test:443"}},
			{forbidden, []string{"TRACE /fronted HTTP/1.1", "Host: front.test"}},
			{forbidden, []string{"GET /fronted HTTP/1.1", "Host: front.test", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"}},
		} {
			// Each follows a good request with a body, on a connection that is kept alive.
			conn := g.dialTLS(t, "front.test:443", "front.test")
			ask(conn, "POST /first HTTP/1.1", "Host: front.test", "Transfer-Encoding: chunked", "", "4", "a\r\n\n", "0").want(t, ok, "hello")
			ask(conn, c.lines...).want(t, c.status, "")
		}
		plain := g.dial(t, "front.test:80")
		ask(plain, "GET /first HTTP/1.1", "Host: front.test").want(t, ok, "hello")
		ask(plain, "GET /fronted HTTP/1.1", "Host: back.test").want(t, forbidden, "its connection is for front.test")
		Equal(t, "a handshake with no SNI", ask(g.dialOrigin(t, "front.test:443", ""), "GET /fronted HTTP/1.1", "Host: front.test").status, 0)
		arrived(t, "front.test/agreed")
		neverArrived(t, "/fronted")
	})

	t.Run("each HTTP/2 stream is checked", func(t *testing.T) {
		for _, c := range []struct{ authority, host, path, status string }{
			{"front.test", "front.test", "/streamed", "200"}, {"back.test", "", "/fronted", "403"}, {"front.test", "back.test", "/fronted", "403"},
		} {
			statuses := overHTTP2(t, g.dialTLS(t, "front.test:443", "front.test", "h2"),
				[]string{":authority", "front.test", ":path", "/first"}, []string{":authority", c.authority, ":path", c.path, "host", c.host})
			Equal(t, fmt.Sprint("the statuses for ", c), fmt.Sprint(statuses), "[200 "+c.status+"]")
		}
		Equal(t, "the origin's protocol", arrived(t, "/streamed").Request.Proto, "HTTP/2.0")
		fetch(t, g.web(t, true), http.MethodGet, "http://front.test/cleartext").want(t, ok, "hello")
		Equal(t, "the origin's protocol", arrived(t, "/cleartext").Request.Proto, "HTTP/2.0")
		neverArrived(t, "/fronted")
	})

	t.Run("origins are verified, unless they are passed through", func(t *testing.T) {
		g.set(t, api.Network{Allow: append(api.Hosts("*.faulty.test", "*:8443", "inspected.test:8443"), api.Rule{Host: "pinned.test", TLS: api.TLSPassthrough})})
		for fault, cause := range map[string]string{"selfsigned": "--upstream-ca", "expired": "expired", "misnamed": "another name"} {
			g.get(t, "https://"+fault+".faulty.test/unverified").want(t, http.StatusBadGateway, cause)
		}
		neverArrived(t, "/unverified")
		g.get(t, "https://sound.faulty.test/").want(t, ok, "hello")
		ask(g.dialOrigin(t, "pinned.test:443", "pinned.test"), "GET / HTTP/1.1", "Host: pinned.test").want(t, ok, "hello")
		ask(g.dialOrigin(t, "starred.test:8443", "starred.test"), "GET / HTTP/1.1", "Host: starred.test").want(t, ok, "hello")
		ask(g.dialOrigin(t, testnet.Public+":8443", ""), "GET / HTTP/1.1", "Host: unnamed.test").want(t, ok, "hello")
		ask(g.dialOrigin(t, "pinned.test:443", ""), "GET /unverified HTTP/1.1", "Host: pinned.test").want(t, 0, "")
		ask(g.dialOrigin(t, "inspected.test:8443", "inspected.test"), "GET / HTTP/1.1").want(t, 0, "unknown authority")
	})

	t.Run("a redirect goes back to the guest", func(t *testing.T) {
		world.Serve("hop.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "https:/"+r.URL.Path, http.StatusFound)
		}))
		g.set(t, allowing("hop.test", "landing.test"))
		Equal(t, "the location", g.get(t, "https://hop.test/landing.test/").want(t, http.StatusFound, "").header.Get("Location"), "https://landing.test/")
		Equal(t, "the hops that the gateway followed", len(world.Got("landing.test/"))-len(world.Got("hop.test/landing.test/")), 0)
		Contains(t, "curl", g.try(t, "curl -sSL https://hop.test/landing.test/ https://hop.test/elsewhere.test/end"), "hello from landing.test\n"+`{"title":"Forbidden"`)
		Equal(t, "the requests for the denied hop", len(world.Got("elsewhere.test/end")), 1)
	})

	t.Run("methods and paths hold however they are spelt", func(t *testing.T) {
		g.set(t, api.Network{
			Allow: []api.Rule{{Host: "*"}, {Host: "paths.test", Methods: []string{"get"}, Paths: []string{"/public/*"}}},
			Deny:  []api.Rule{{Host: "paths.test", Paths: []string{"/public/admin"}}},
		})
		conn := g.dialTLS(t, "paths.test:443", "paths.test")
		for _, target := range []string{"/public/a%2Fb", "/public/a%2fb%7C?q=a;b&c=%zz", "/public//a"} {
			ask(conn, "GET "+target+" HTTP/1.1", "Host: paths.test").want(t, ok, "hello")
			Equal(t, "the target at the origin", arrived(t, "paths.test").Request.RequestURI, target)
		}
		ask(conn, "GET /public/a%2Fb| HTTP/1.1", "Host: paths.test", "X-Forwarded-Host: b", "X_Forwarded_Host: b", "Fastly-Orig-Host: b", "X-HTTP-Method-Override: PUT", "X-Kept: a").want(t, ok, "")
		Equal(t, "what the origin got", fmt.Sprint(arrived(t, "/public/a%2Fb%7C").Request.Header), "map[X-Kept:[a]]")
		before := len(world.Got("paths.test"))
		for _, line := range []string{
			"POST /public/a", "GET /private", "GET /public/../private", "GET /public/%2e%2e/private", "GET /public/..%2Fprivate", "GET /public/..;/private",
			"GET /public/%252e%252e/private", `GET /public/..\private`, "GET //public/../private", "GET /public%2Fa",
			"GET /public//admin", "GET /public/%61dmin", "GET /public/admin/users", "GET /public/./admin", "GET /public/ADMIN;a",
		} {
			refused := ask(conn, line+" HTTP/1.1", "Host: paths.test").want(t, forbidden, "paths.test /public/")
			Equal(t, "the mark of the gateway's own answer", refused.header.Get("Yurt-Egress"), "denied")
		}
		Equal(t, "the requests that arrived", len(world.Got("paths.test")), before)
	})

	t.Run("WebSocket relays only after the origin agrees", func(t *testing.T) {
		world.Serve("socket.test", http.HandlerFunc(echoWebSocket))
		g.set(t, allowing("socket.test", "nosocket.test"))
		socket := g.webSocket(t, "wss://socket.test/")
		Check(t, socket.WriteMessage(websocket.TextMessage, []byte("ping")))
		_, echo, err := socket.ReadMessage()
		Check(t, err)
		Equal(t, "the echo", string(echo), "ping")

		conn := g.dialTLS(t, "nosocket.test:443", "nosocket.test")
		ask(conn, "GET / HTTP/1.1", "Host: nosocket.test", "Connection: Upgrade", "Upgrade: websocket").want(t, ok, "hello")
		ask(conn, "GET /smuggled HTTP/1.1", "Host: socket.test").want(t, forbidden, "")
		neverArrived(t, "/smuggled")
	})

	t.Run("a reply streams", func(t *testing.T) {
		g.set(t, allowing("stream.test"))
		for _, http2 := range []bool{false, true} {
			events, reply := g.openStream(t, "stream.test", http2)
			events <- "one"
			Equal(t, "the event", Must(reply.ReadString('\n'))(t), "data: one\n")
		}
	})
}
