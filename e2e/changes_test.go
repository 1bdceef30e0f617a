package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// stream is a reply in progress, which a test can ask whether it still flows.
type stream struct {
	events chan<- string
	reply  *bufio.Reader
}

func (g *guest) stream(t *testing.T, host string, http2 bool) stream {
	t.Helper()
	events, reply := g.openStream(t, host, http2)
	s := stream{events, reply}
	Equal(t, "whether the stream from "+host+" starts", s.flows(), true)
	return s
}

func (s stream) flows() bool {
	s.events <- "more"
	line, _ := s.reply.ReadString('\n')
	return line == "data: more\n"
}

func TestTighteningClosesWhatItForbids(t *testing.T) {
	store(t, client, api.Owner{}, "revoked", api.Terms{Bindings: []api.Binding{{Host: "*.revoked.test"}}})
	world.Serve("socket.cut.test", http.HandlerFunc(echoWebSocket))
	world.Point("moved.kept.test", testnet.Public2)
	kept := []string{"*.kept.test", "raw.kept.test:" + testnet.EchoPort, "*.revoked.test"}
	network := using("revoked", append(kept, "*.cut.test", "*:8443", "raw.cut.test:"+testnet.EchoPort, testnet.Public+":"+testnet.UDPPort)...)
	g := newGuest(t, network)

	streams := map[string]stream{}
	for host, http2 := range map[string]bool{"h1.cut": false, "h2.cut": true, "h1.kept": false, "h2.kept": true, "get.kept": true, "moved.kept": false, "h1.revoked": false, "h2.revoked": true} {
		streams[host] = g.stream(t, host+".test", http2)
	}
	rawCut, rawKept, socket := g.dial(t, "raw.cut.test:"+testnet.EchoPort), g.dial(t, "raw.kept.test:"+testnet.EchoPort), g.webSocket(t, "wss://socket.cut.test/")
	passed, idle := g.dialOrigin(t, "passed.test:8443", "passed.test"), g.dialTLS(t, "idle.cut.test:443", "idle.cut.test")
	Equal(t, "the echoes", say(rawCut, "before")+say(rawKept, "before"), "beforebefore")
	ask(passed, "GET / HTTP/1.1", "Host: passed.test").want(t, http.StatusOK, "")
	ask(idle, "GET / HTTP/1.1", "Host: idle.cut.test").want(t, http.StatusOK, "")
	sh(t, g.id, "mkfifo /go; (exec 3<>/dev/udp/"+testnet.Public+"/"+testnet.UDPPort+"; echo early >&3; head -1 <&3 >/go; read </go; echo too-late >&3; echo >/go) >&- 2>&- & cat /go")

	tight := using("revoked", kept...)
	tight.Deny = []api.Rule{{Host: "get.kept.test", Methods: []string{"GET"}}, {Host: testnet.Public2}}
	g.set(t, tight)
	// Whatever is sent from here on was sent after the call returned.
	for host, flows := range map[string]bool{"h1.cut": false, "h2.cut": false, "get.kept": false, "moved.kept": false, "h1.kept": true, "h2.kept": true, "h1.revoked": true, "h2.revoked": true} {
		Equal(t, "whether the stream from "+host+" flows", streams[host].flows(), flows)
	}
	sh(t, g.id, "echo >/go; cat /go")
	Equal(t, "the echoes", say(rawCut, "too-late")+say(rawKept, "after"), "after")
	ask(passed, "GET /too-late HTTP/1.1", "Host: passed.test").want(t, 0, "")
	_, err := io.ReadAll(idle)
	Equal(t, "whether the idle connection had to be given up on", os.IsTimeout(err), false)
	_ = socket.WriteMessage(websocket.TextMessage, []byte("late"))
	if _, echo, err := socket.ReadMessage(); err == nil {
		t.Errorf("the WebSocket echoed %q", echo)
	}
	neverArrived(t, "too-late")

	Check(t, client.DeleteCredential(t.Context(), api.Owner{}, "revoked"))
	for host, flows := range map[string]bool{"h1.revoked": false, "h2.revoked": false, "h2.kept": true} {
		Equal(t, "after the revocation, whether the stream from "+host+" flows", streams[host].flows(), flows)
	}
	Equal(t, "the token", g.bearerAt(t, "new.revoked.test"), "")
}

func TestCeilingsBoundEveryPolicy(t *testing.T) {
	admin, member := newTenant(t, "ceilings", "one", true), newTenant(t, "ceilings", "one", false)
	network := api.Network{Allow: append(api.Hosts("*", "203.0.113.0/24"), api.Rule{Host: "a.under.test", TLS: api.TLSPassthrough})}
	g := newGuestOf(t, member, api.CreateSandbox{Network: &network})
	raw := g.dial(t, testnet.Public+":"+testnet.EchoPort)
	Equal(t, "the echo", say(raw, "no ceiling"), "no ceiling")

	_, err := member.SetCeiling(t.Context(), api.ScopeProject, api.Ceiling{})
	wantProblem(t, err, api.CodeForbidden, "admin")
	Must(admin.SetCeiling(t.Context(), api.ScopeOrg, api.Ceiling{Allow: api.Hosts("*.Under.test")}))(t)
	Equal(t, "the echo", say(raw, "over-ceiling"), "")
	Must(admin.SetCeiling(t.Context(), api.ScopeProject, api.Ceiling{Deny: []api.Rule{{Host: "*", Methods: []string{"DELETE"}}}}))(t)
	Equal(t, "the ceiling", fmt.Sprint(Must(member.Ceiling(t.Context(), api.ScopeOrg))(t)), "{[*.under.test] []}")

	for _, g := range []*guest{g, newGuestOf(t, member, api.CreateSandbox{Network: &network})} {
		// Trusting the gateway's root shows that the sandbox could not exempt itself.
		web := g.web(t, false)
		fetch(t, web, "GET", "https://a.under.test/").want(t, http.StatusOK, "hello")
		fetch(t, web, "DELETE", "https://a.under.test/over-ceiling").want(t, http.StatusForbidden, "the project's ceiling denies")
		fetch(t, web, "GET", "https://over-ceiling.test/").want(t, http.StatusForbidden, "the organisation's ceiling does not allow")
	}
	neverArrived(t, "over-ceiling")
	Equal(t, "the upstream queries", world.Asked("over-ceiling.test"), 0)
	Must(admin.SetCeiling(t.Context(), api.ScopeOrg, api.Ceiling{}))(t)
	g.get(t, "https://unbounded.test/").want(t, http.StatusOK, "hello")
}
