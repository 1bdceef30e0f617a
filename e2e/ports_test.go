package e2e_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestPorts(t *testing.T) {
	t.Parallel()
	id := createServing(t)
	url := fmt.Sprintf("http://%d-%s.localhost%s", webPort, id, strings.TrimPrefix(access.URL, "http://127.0.0.1"))
	wantTurnedAway(t, api.CodePortNotFound, url)

	Contains(t, "the link", outputOf(t, yurt("port", "expose", id, "8000")), url+"/?yurt_token=")
	token := outputOf(t, yurt("port", "token", id, "8000"))
	wantTurnedAway(t, api.CodeUnauthorized, url)
	seen := page(t, url+"/a%2Fb?z=1&import&%zz;a", api.PortTokenHeader, token, "Authorization", "Basic YXBwOmFwcA==")
	for _, line := range []string{"GET /a%2Fb?z=1&import&%zz;a HTTP/1.1\n", "Host: localhost:8000\n", "Authorization: Basic YXBwOmFwcA==\n"} {
		Contains(t, "the request", seen, line)
	}
	Equal(t, "whether the guest saw the token", strings.Contains(seen, token), false)
	echoingSocket(t, url, api.PortTokenHeader, token)

	Equal(t, "the public URL", outputOf(t, yurt("port", "expose", id, "8000", "--public")), url)
	Contains(t, "a public page", page(t, url), "GET / ")
	Contains(t, "the list", outputOf(t, yurt("port", "ls", id)), "8000  public  "+url)
	outputOf(t, yurt("port", "rm", id, "8000"))
	wantTurnedAway(t, api.CodePortNotFound, url, api.PortTokenHeader, token)

	forward := yurt("forward", id, "0:7000")
	lines := bufio.NewReader(Must(forward.StdoutPipe())(t))
	Check(t, forward.Start())
	defer func() { Check(t, errors.Join(forward.Process.Signal(os.Interrupt), forward.Wait())) }()
	conn := Must(net.Dial("tcp", strings.Fields(Must(lines.ReadString('\n'))(t))[0]))(t).(*net.TCPConn)
	defer conn.Close()
	Check(t, conn.SetDeadline(time.Now().Add(Patience)))
	Equal(t, "what the server says first", string(Must(io.ReadAll(io.LimitReader(conn, 6)))(t)), "hello;")
	Must(io.WriteString(conn, "ping"))(t)
	Check(t, conn.CloseWrite())
	Equal(t, "what it says around a half-close", string(Must(io.ReadAll(conn))(t)), "ping;bye")
}

func TestAPortFollowsItsSandbox(t *testing.T) {
	id := createServing(t)
	url, token := exposeWithToken(t, id, webPort)
	public := Must(client.ExposePort(t.Context(), id, webPortOnIPv6, api.ExposePort{Public: true}))(t).URL
	state := func() api.State { return Must(client.Sandbox(t.Context(), id))(t).State }
	update := func(flag string) { outputOf(t, yurt("update", id, flag)) }

	socket := echoingSocket(t, url, api.PortTokenHeader, token.Token)
	child := fork(t, id, api.Fork{})[0].ID
	wantEcho(t, socket)
	Equal(t, "a fork's ports", len(Must(client.Ports(t.Context(), child))(t)), 0)
	wantTurnedAway(t, api.CodePortNotFound, strings.Replace(public, id, child, 1))
	childURL, childToken := exposeWithToken(t, child, webPort)
	wantTurnedAway(t, api.CodeUnauthorized, childURL, api.PortTokenHeader, token.Token)
	childSocket := echoingSocket(t, childURL, api.PortTokenHeader, childToken.Token)

	update("--idle-timeout=1s")
	Check(t, client.DeleteSandbox(t.Context(), child))
	wantSocketClosed(t, childSocket)
	wantTurnedAway(t, api.CodePortNotFound, childURL, api.PortTokenHeader, childToken.Token)
	_, err := client.ExposePort(t.Context(), child, webPort, api.ExposePort{})
	wantProblem(t, err, api.CodeSandboxNotRunning, "deleted")
	var left int
	Check(t, database(t).QueryRow(t.Context(), `SELECT (SELECT count(*) FROM ports WHERE sandbox_id = $1) + (SELECT count(*) FROM port_tokens WHERE sandbox_id = $1)`, child).Scan(&left))
	Equal(t, "the rows left of it", left, 0)

	// Long enough for two looks at its CPU, which the fork had kept busy.
	time.Sleep(4 * time.Second)
	Equal(t, "the states of one with a silent socket", statesOf(t, id), "creating running")
	Check(t, socket.Close())
	awaitState(t, id, api.StateSuspended)
	update("--idle-timeout=0")

	wantTurnedAway(t, api.CodeUnauthorized, url)
	Equal(t, "its state after a stranger's request", state(), api.StateSuspended)
	update("--auto-wake=false")
	wantTurnedAway(t, api.CodeSandboxSuspended, url, api.PortTokenHeader, token.Token)
	update("--auto-wake=true")
	Contains(t, "the same URL, with the same token", page(t, url, api.PortTokenHeader, token.Token), "GET / ")

	Must(client.PauseSandbox(t.Context(), id))(t)
	Contains(t, "a paused one's page", page(t, public), "GET / ")
	Must(client.PauseSandbox(t.Context(), id))(t)
	dialPort(t, client, id, echoPort)
	Equal(t, "its state after a dial", state(), api.StateRunning)
}

func TestAnOperatorChoosesThePreviewDomain(t *testing.T) {
	// It restarts the control plane twice.
	SoakOnly(t)
	Contains(t, "the refusal", outcomeOf(t, yurt("up", "--preview-url", "http://preview.test")).stderr, "must be https")
	id := create(t, api.CreateSandbox{}).ID
	before, token := exposeWithToken(t, id, webPort)
	Check(t, up("--preview-url", "https://preview.test"))
	defer func() { Check(t, up("--preview-url", "")) }()

	host := "8000-" + id + ".preview.test"
	Equal(t, "the URL", Must(client.Port(t.Context(), id, webPort))(t).URL, "https://"+host)
	response := visit(t, http.MethodGet, "http://"+host+"/?yurt_token="+token.Token, nil, "Accept", "text/html")
	Equal(t, "where a link leads, behind a proxy with TLS", response.Header.Get("Location"), "https://"+host+"/")
	wantTurnedAway(t, api.CodePortNotFound, before+"/healthz")
}
