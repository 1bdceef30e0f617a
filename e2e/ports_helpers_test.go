package e2e_test

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

//go:embed testdata/servers.py
var guestServers string

// The ports of guestServers. A web server answers with the request that it got.
const (
	webPort, webPortOnIPv6, webPortOnOwnAddress = 8000, 8001, 8002
	echoPort, floodPort, resetPort, deafPort    = 7000, 7001, 7002, 7003
)

// createServing returns a sandbox that runs guestServers.
func createServing(t testing.TB) string {
	t.Helper()
	id := create(t, api.CreateSandbox{}).ID
	Must(client.WriteFile(t.Context(), id, at("/servers.py"), "", strings.NewReader(guestServers)))(t)
	Equal(t, "the servers", sh(t, id, "(python3 -S /servers.py "+agent.GuestIP+" &) | head -c 5"), "ready")
	return id
}

// dialControl stands for a browser's rule that every name under localhost is loopback.
func dialControl(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(access.URL, "http://"))
}

var visitors = &http.Transport{DialContext: dialControl, DisableCompression: true}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Add(pair[0], pair[1])
	}
	return header
}

// visit follows no redirect. Headers are name, value, name...
func visit(t testing.TB, method, url string, body io.Reader, headers ...string) *http.Response {
	t.Helper()
	r := Must(http.NewRequestWithContext(t.Context(), method, url, body))(t)
	r.Header = headerOf(headers)
	response := Must(visitors.RoundTrip(r))(t)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// page returns the body of a GET that must succeed.
func page(t testing.TB, url string, headers ...string) string {
	t.Helper()
	response := visit(t, http.MethodGet, url, nil, headers...)
	body := string(Must(io.ReadAll(response.Body))(t))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s: %s", url, response.Status, body)
	}
	return body
}

func wantTurnedAway(t testing.TB, code api.Code, url string, headers ...string) {
	t.Helper()
	response := visit(t, http.MethodGet, url, nil, headers...)
	Equal(t, "the refusal of "+url, api.Code(response.Header.Get(api.PortProblemHeader)), code)
	Equal(t, "its status", response.StatusCode, api.Problemf(code, "").Status)
}

// exposeWithToken returns a private port's URL and a token of it.
func exposeWithToken(t testing.TB, id string, port int) (string, api.PortToken) {
	t.Helper()
	exposed := Must(client.ExposePort(t.Context(), id, port, api.ExposePort{}))(t)
	return exposed.URL, Must(client.CreatePortToken(t.Context(), id, port, api.CreatePortToken{}))(t)
}

func dialSocket(t testing.TB, url string, headers ...string) (*websocket.Conn, *http.Response, error) {
	socket, response, err := (&websocket.Dialer{NetDialContext: dialControl}).DialContext(t.Context(), "ws"+strings.TrimPrefix(url, "http"), headerOf(headers))
	if err == nil {
		t.Cleanup(func() { _ = socket.Close() })
		Check(t, socket.SetReadDeadline(time.Now().Add(Patience)))
	}
	return socket, response, err
}

// echoingSocket opens a WebSocket to a web server, and checks that it works.
func echoingSocket(t testing.TB, url string, headers ...string) *websocket.Conn {
	t.Helper()
	socket, _, err := dialSocket(t, url+"/socket", headers...)
	Check(t, err)
	wantEcho(t, socket)
	return socket
}

func wantEcho(t testing.TB, socket *websocket.Conn) {
	t.Helper()
	Check(t, socket.WriteMessage(websocket.TextMessage, []byte("marco")))
	_, message, err := socket.ReadMessage()
	Check(t, err)
	Equal(t, "the echo", string(message), "marco")
}

// wantCut reads on until a connection that the server never ends is broken.
func wantCut(t testing.TB, what string, conn io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s ended with %v, want it broken", what, err)
	}
}

func wantSocketClosed(t testing.TB, socket *websocket.Conn) {
	t.Helper()
	if _, _, err := socket.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseAbnormalClosure) {
		t.Errorf("the socket gave %v, want it closed", err)
	}
}

func dialPort(t testing.TB, client *api.Client, id string, port int) *api.PortConn {
	t.Helper()
	conn := Must(client.DialPort(t.Context(), id, port))(t)
	t.Cleanup(func() { _ = conn.Close() })
	Check(t, conn.SetDeadline(time.Now().Add(Patience)))
	return conn
}
