package e2e_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestPortConnections(t *testing.T) {
	t.Parallel()
	id := createServing(t)
	url := Must(client.ExposePort(t.Context(), id, webPort, api.ExposePort{Public: true}))(t).URL

	t.Run("a server is found on any of the guest's addresses", func(t *testing.T) {
		for _, port := range []int{webPortOnIPv6, webPortOnOwnAddress} {
			url, token := exposeWithToken(t, id, port)
			Contains(t, "the request", page(t, url, api.PortTokenHeader, token.Token), fmt.Sprint("Host: localhost:", port))
		}
	})

	t.Run("what cannot be reached says why", func(t *testing.T) {
		_, err := client.DialPort(t.Context(), id, 9)
		wantProblem(t, err, api.CodePortClosed, "port 9")
		wantTurnedAway(t, api.CodePortClosed, Must(client.ExposePort(t.Context(), id, 9, api.ExposePort{Public: true}))(t).URL)
		wantTurnedAway(t, api.CodeGuestFault, Must(client.ExposePort(t.Context(), id, echoPort, api.ExposePort{Public: true}))(t).URL)
		_, err = client.DialPort(t.Context(), id, agent.Port)
		wantProblem(t, err, api.CodeInvalidRequest, "agent")
		_, err = client.ExposePort(t.Context(), id, agent.Port, api.ExposePort{})
		wantProblem(t, err, api.CodeInvalidRequest, "agent")
		_, err = client.ExposePort(t.Context(), id, 65536, api.ExposePort{})
		wantProblem(t, err, api.CodeInvalidRequest, "65535")
		_, err = client.ExposePort(t.Context(), id, 80, api.ExposePort{FrameAncestors: []string{"https://a.test; script-src *"}})
		wantProblem(t, err, api.CodeInvalidRequest, "frame_ancestors")
		_, err = client.CreatePortToken(t.Context(), id, 80, api.CreatePortToken{})
		wantProblem(t, err, api.CodePortNotFound, "yurt port expose")
		Contains(t, "a plain GET", decode[api.Problem](t, request(t, http.MethodGet, "/sandboxes/"+id+"/ports/7000/socket", ""), http.StatusBadRequest).Detail, "WebSocket")
		Contains(t, "the CLI's error", outcomeOf(t, yurt("forward", id, "80:http")).stderr, `"http" must be a number`)
	})

	t.Run("bytes pass exactly, both ways at once", func(t *testing.T) {
		const size = 8 << 20
		conn := dialPort(t, client, id, echoPort)
		var sending errgroup.Group
		sending.Go(func() error {
			_, err := io.Copy(conn, noise(size))
			return errors.Join(err, conn.CloseWrite())
		})
		Equal(t, "the echo", digestOf(t, conn), digestOf(t, io.MultiReader(strings.NewReader("hello;"), noise(size), strings.NewReader(";bye"))))
		Check(t, sending.Wait())
	})

	t.Run("any WebSocket client can dial", func(t *testing.T) {
		socket, _, err := dialSocket(t, access.URL+"/api/v1/sandboxes/"+id+"/ports/7000/socket", "Authorization", "Bearer "+access.APIKey)
		Check(t, err)
		Check(t, errors.Join(socket.WriteMessage(websocket.BinaryMessage, []byte("ping")), socket.WriteMessage(websocket.TextMessage, []byte(api.PortEOF))))
		var heard, message []byte
		for ; err == nil; _, message, err = socket.ReadMessage() {
			heard = append(heard, message...)
		}
		Equal(t, "the messages", string(heard), "hello;ping;bye"+api.PortEOF)
		Equal(t, fmt.Sprintf("whether %v is a normal close", err), websocket.IsCloseError(err, websocket.CloseNormalClosure), true)
	})

	t.Run("a reset is not taken for the end", func(t *testing.T) {
		conn := dialPort(t, client, id, resetPort)
		Must(io.WriteString(conn, "?"))(t)
		Equal(t, "what came before it", string(Must(io.ReadAll(io.LimitReader(conn, 10)))(t)), "last words")
		wantCut(t, "the connection", conn)
	})

	t.Run("an answer streams while its request does", func(t *testing.T) {
		body, sender := io.Pipe()
		defer sender.Close()
		go func() { _, _ = io.WriteString(sender, "one\n") }()
		lines := bufio.NewReader(visit(t, http.MethodPost, url+"/duplex", body).Body)
		Equal(t, "the first line", Must(lines.ReadString('\n'))(t), "one\n")
		Must(io.WriteString(sender, "two\n"))(t)
		Equal(t, "the second", Must(lines.ReadString('\n'))(t), "two\n")
	})

	t.Run("a reader that stalls holds the server back", func(t *testing.T) {
		conn := dialPort(t, client, id, floodPort)
		sent := 0
		Eventually(t, func() error {
			before := sent
			time.Sleep(300 * time.Millisecond)
			if Must(fmt.Sscan(page(t, url+"/flooded"), &sent))(t); sent == 0 || sent != before {
				return fmt.Errorf("the server has sent %d bytes, and goes on", sent)
			}
			return nil
		})
		Equal(t, fmt.Sprintf("whether its %d bytes are only what sockets hold", sent), sent < 16<<20, true)
		Must(io.CopyN(io.Discard, conn, int64(sent)+1<<20))(t)
	})

	t.Run("connections are limited, and commands still run", func(t *testing.T) {
		SoakOnly(t)
		var held sync.Map
		var dials errgroup.Group
		dials.SetLimit(8)
		for range api.MaxPortConnections + 1 {
			dials.Go(func() error {
				conn, err := client.DialPort(t.Context(), id, deafPort)
				if err == nil {
					held.Store(conn, true)
				}
				return err
			})
		}
		wantProblem(t, dials.Wait(), api.CodeRateLimited, "256 connections")
		Equal(t, "a command", sh(t, id, "echo fine"), "fine")
		count := 0
		for conn := range held.Range {
			count++
			// The server reads nothing, so only a reset can free these.
			Check(t, conn.(*api.PortConn).NetConn().Close())
		}
		Equal(t, fmt.Sprintf("whether %d is the limit, less the few kept from earlier", count), count > api.MaxPortConnections-8, true)
		Eventually(t, func() error {
			conn, err := client.DialPort(t.Context(), id, echoPort)
			if err == nil {
				err = conn.Close()
			}
			return err
		})
	})
}

func TestAGatewaysDeathBreaksAPortsConnectionsAndTheNextIsMade(t *testing.T) {
	id := createServing(t)
	url := Must(client.ExposePort(t.Context(), id, webPort, api.ExposePort{Public: true}))(t).URL
	Contains(t, "the first request", page(t, url), "GET / ")
	conn := dialPort(t, client, id, echoPort)
	kill(t, pidOf(t, stack.Gateway))
	wantCut(t, "the connection", conn)
	Contains(t, "the next request", page(t, url), "GET / ")
	awaitHealthy(t)
}
