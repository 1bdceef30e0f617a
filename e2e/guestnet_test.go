package e2e_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// guest lets a test speak from inside a sandbox. Each connection is made by a root
// shell there, which relays its bytes, so any client and any mischief can be tried.
type guest struct {
	id     string
	client *api.Client
	roots  *x509.CertPool
}

func allowing(hosts ...string) api.Network { return api.Network{Allow: api.Hosts(hosts...)} }

func newGuest(t testing.TB, network api.Network) *guest {
	t.Helper()
	return newGuestOf(t, client, api.CreateSandbox{Network: &network})
}

func newGuestOf(t testing.TB, client *api.Client, request api.CreateSandbox) *guest {
	t.Helper()
	id := Must(client.CreateSandbox(t.Context(), request))(t).ID
	t.Cleanup(func() { Check(t, client.DeleteSandbox(context.Background(), id)) })
	return guestIn(t, client, id)
}

func guestIn(t testing.TB, client *api.Client, id string) *guest {
	t.Helper()
	g := &guest{id: id, client: client, roots: x509.NewCertPool()}
	g.roots.AppendCertsFromPEM([]byte(g.try(t, "cat $NODE_EXTRA_CA_CERTS </dev/null")))
	return g
}

func (g *guest) set(t testing.TB, network api.Network) {
	t.Helper()
	Must(g.client.SetNetwork(t.Context(), g.id, network))(t)
}

// try returns all that a script printed, however it ended.
func (g *guest) try(t testing.TB, script string) string {
	t.Helper()
	result := Must(g.client.Run(t.Context(), g.id, api.RunCommand{Cmd: script, TimeoutSeconds: Patience.Seconds()}))(t)
	return strings.TrimSpace(result.Stdout + result.Stderr)
}

func (g *guest) python(t testing.TB, program string) string {
	t.Helper()
	return g.try(t, "python3 -IS - <<'END'\nimport _socket as s\n"+program+"\nEND")
}

// dial shows a refusal as a connection that ends with nothing to read.
func (g *guest) dial(t testing.TB, address string) net.Conn {
	host, port, _ := net.SplitHostPort(address)
	ours, theirs := net.Pipe()
	_ = ours.SetDeadline(time.Now().Add(Patience))
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() { cancel(); _ = ours.Close() })
	relay := api.RunCommand{Argv: []string{"bash", "-c", `exec 3<>"/dev/tcp/$0/$1" || exit; cat <&0 >&3 2>&- & exec cat <&3`, host, port}, OpenStdin: true}
	go func() {
		defer theirs.Close()
		_, _ = g.client.Stream(ctx, g.id, relay, api.Watcher{Stdout: theirs, Started: func(command api.Command) {
			go func() {
				buffer := make([]byte, 64<<10)
				for n, err := theirs.Read(buffer); err == nil; n, err = theirs.Read(buffer) {
					_ = g.client.WriteStdin(ctx, g.id, command.ID, bytes.Clone(buffer[:n]), false)
				}
				_ = g.client.Signal(context.Background(), g.id, command.ID, "KILL")
			}()
		}})
	}()
	return ours
}

// dialTLS trusts what the guest trusts, which leaves out the origins' own root.
func (g *guest) dialTLS(t testing.TB, address, serverName string, protocols ...string) *tls.Conn {
	return tls.Client(g.dial(t, address), &tls.Config{ServerName: serverName, RootCAs: g.roots, NextProtos: protocols})
}

// dialOrigin succeeds only if the gateway passes TLS through.
func (g *guest) dialOrigin(t testing.TB, address, serverName string) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(world.Root)
	return tls.Client(g.dial(t, address), &tls.Config{ServerName: serverName, RootCAs: roots, InsecureSkipVerify: serverName == ""})
}

// web is a client that speaks HTTP/1.1, or HTTP/2 if asked, and follows no redirect.
func (g *guest) web(t testing.TB, http2 bool) *http.Client {
	transport := &http.Transport{
		DialContext:     func(_ context.Context, _, address string) (net.Conn, error) { return g.dial(t, address), nil },
		TLSClientConfig: &tls.Config{RootCAs: g.roots}, Protocols: new(http.Protocols), DisableCompression: true,
	}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetHTTP2(http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// answer has the status 0, and the error as its body, if no response came.
type answer struct {
	status          int
	body            string
	header, trailer http.Header
}

func answerOf(response *http.Response, err error) answer {
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(body), response.Header, response.Trailer}
}

// fetch takes headers as name, value, name...
func fetch(t testing.TB, web *http.Client, method, url string, headers ...string) answer {
	t.Helper()
	r := Must(http.NewRequestWithContext(t.Context(), method, url, nil))(t)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return answerOf(web.Do(r))
}

func (g *guest) get(t testing.TB, url string) answer {
	t.Helper()
	web := g.web(t, false)
	defer web.CloseIdleConnections()
	return fetch(t, web, http.MethodGet, url)
}

// ask sends a request exactly as it is written, but for its line ends.
func ask(conn net.Conn, lines ...string) answer {
	if _, err := io.WriteString(conn, strings.Join(lines, "\r\n")+"\r\n\r\n"); err != nil {
		return answer{body: err.Error()}
	}
	return answerOf(http.ReadResponse(bufio.NewReader(conn), nil))
}

// say sends a line and returns the next one, or "".
func say(conn net.Conn, line string) string {
	if _, err := fmt.Fprintln(conn, line); err != nil {
		return ""
	}
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(reply)
}

func (a answer) want(t testing.TB, status int, text string) answer {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		t.Errorf("got %d %.500q, want %d with %q", a.status, a.body, status, text)
	}
	return a
}

// arrived returns the last arrival that contains part.
func arrived(t testing.TB, part string) testnet.Arrival {
	t.Helper()
	got := world.Got(part)
	if len(got) == 0 {
		t.Fatalf("no origin got %q", part)
	}
	return got[len(got)-1]
}

func neverArrived(t testing.TB, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if got := world.Got(part); len(got) > 0 {
			t.Errorf("%s got %.200q", got[0].At, got[0].Text)
		}
	}
}
