package e2e_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/netns"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	loadName   = "load.test"
	loadHost   = loadName + ":" + testnet.LoadPort
	loadRounds = 10
	loadTurn   = time.Second
)

// load is kept-alive connections that each ask for one reply after another.
type load struct{ connections, replyBytes int }

// proxy is a way to the origin that adds the credential.
type proxy struct {
	name string
	pid  int
	dial func() net.Conn
	// settle waits for the work that this many more requests leave behind.
	settle func(requests int64)
}

// tally is what a proxy's turns add up to.
type tally struct {
	requests float64
	// settled is loaded, and the wait for what the load left behind.
	loaded, settled time.Duration
	// recordCPU is the control plane's and PostgreSQL's.
	cpu, recordCPU time.Duration
}

func (t tally) perSecond() float64 { return t.requests / t.loaded.Seconds() }

func (t tally) sustained() float64 { return t.requests / t.settled.Seconds() }

func BenchmarkGateway(b *testing.B) {
	// Otherwise the figures would be a sandbox's limits, and say nothing of the cost.
	Check(b, up("--sandbox-mbps", "1000000"))
	b.Cleanup(func() { Check(b, up("--sandbox-mbps", strconv.Itoa(upstream.DefaultMegabits))) })
	secret := store(b, client, api.Owner{}, "load", boundTo(loadHost))
	serveLoad(secret)
	proxies := []proxy{startNginx(b, secret), sandboxGateway(b), startBareProxy(b, secret)}
	awaitPool(b, "base", func(pool api.Pool) bool { return pool.Warm == baseWarm && pool.Starting == 0 })

	small, large := load{connections: 32, replyBytes: 1 << 10}, load{connections: 4, replyBytes: 16 << 20}
	requests, downloads := small.compare(b, proxies), large.compare(b, proxies)

	printMachine(b)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\trequests/s\tuntil all are recorded\tCPU µs/request\tand to record it\tMB/s\tCPU ms/GB")
	for i, p := range proxies {
		r, d, megabytes := requests[i], downloads[i], float64(large.replyBytes)/1e6
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.1f\t%.1f\t%.0f\t%.0f\n", p.name, r.perSecond(), r.sustained(),
			r.cpu.Seconds()*1e6/r.requests, r.recordCPU.Seconds()*1e6/r.requests, d.perSecond()*megabytes, d.cpu.Seconds()*1e6/(d.requests*megabytes))
	}
	Check(b, table.Flush())
	fmt.Printf("\n%s serves %.2f of nginx's requests.\n", proxies[2].name, requests[2].perSecond()/requests[0].perSecond())
	printRatios(
		atLeast(0.5, "requests against nginx", requests[1].perSecond()/requests[0].perSecond()),
		atLeast(0.5, "the same, until all are in PostgreSQL", requests[1].sustained()/requests[0].sustained()),
		atLeast(0.9, "bytes against nginx", downloads[1].perSecond()/downloads[0].perSecond()),
	)
}

// serveLoad answers /SIZE with that much random text, and only if the secret came.
func serveLoad(secret string) {
	random := make([]byte, 768<<10)
	_, _ = rand.Read(random)
	text := base64.StdEncoding.AppendEncode(nil, random)
	world.Serve(loadName, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		left, err := strconv.Atoi(in.URL.Path[1:])
		if err != nil || in.Header.Get("Authorization") != "Bearer "+secret {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		out.Header().Set("Content-Type", "text/plain")
		out.Header().Set("Content-Length", in.URL.Path[1:])
		for ; left > 0; left -= len(text) {
			_, _ = out.Write(text[:min(left, len(text))])
		}
	}))
}

// sandboxGateway dials from inside a sandbox's namespace, and through its firewall.
func sandboxGateway(b *testing.B) proxy {
	g := newGuest(b, using("load", loadHost))
	alias := g.python(b, "print(s.gethostbyname('"+loadName+"'))")
	_, vm := slotOf(b, g.id)
	namespace := Must(netns.OfProcess(vm))(b)
	b.Cleanup(func() { Check(b, namespace.Close()) })
	// Replies come by loopback and meet the diverting rule too, which resets any other kind of socket.
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		Check(b, socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1) }))
		return err
	}}
	record, injected := database(b), int64(0)
	b.Cleanup(func() {
		var events int64
		Check(b, record.QueryRow(context.Background(), `SELECT count(*) FROM audit_events WHERE sandbox = $1 AND verdict = 'injected'`, g.id).Scan(&events))
		Equal(b, "the number of audit events", events, injected)
	})
	return proxy{
		name: "gateway", pid: pidOf(b, stack.Gateway),
		dial: func() (conn net.Conn) {
			Check(b, namespace.Do(func() (err error) { conn, err = dialer.Dial("tcp4", alias+":"+testnet.LoadPort); return err }))
			return tls.Client(conn, &tls.Config{ServerName: loadName, RootCAs: g.roots})
		},
		settle: func(requests int64) {
			injected += requests
			queue := filepath.Join(local.Root, "data", stack.Gateway, "audit", "*.jsonl")
			for deadline := time.Now().Add(Patience); len(Must(filepath.Glob(queue))(b)) > 0; time.Sleep(5 * time.Millisecond) {
				if time.Now().After(deadline) {
					b.Fatal("the audit queue was not collected")
				}
			}
		},
	}
}

// compare takes the proxies in turn, so that a change in the machine's load falls on all alike.
func (l load) compare(b *testing.B, proxies []proxy) []tally {
	tallies := make([]tally, len(proxies))
	control, postgres := pidOf(b, stack.Control), pidOf(b, stack.Postgres)
	for round := range 1 + loadRounds {
		if round == 1 {
			// The first round opened the connections to the origin.
			clear(tallies)
		}
		for i, p := range proxies {
			conns := make([]net.Conn, l.connections)
			for i := range conns {
				conns[i] = p.dial()
				Check(b, conns[i].(*tls.Conn).Handshake())
			}
			t, cpu, recordCPU, began := &tallies[i], CPUOfFamily(p.pid), CPUOfFamily(control)+CPUOfFamily(postgres), time.Now()
			requests := Must(l.run(conns))(b)
			t.loaded += time.Since(began)
			p.settle(requests)
			t.settled += time.Since(began)
			t.requests += float64(requests)
			t.cpu += CPUOfFamily(p.pid) - cpu
			t.recordCPU += CPUOfFamily(control) + CPUOfFamily(postgres) - recordCPU
		}
	}
	return tallies
}

// run does without http.Client, whose cost would flatter the slower proxy. It closes conns.
func (l load) run(conns []net.Conn) (int64, error) {
	request := fmt.Appendf(nil, "GET /%d HTTP/1.1\r\nHost: %s\r\nUser-Agent: load\r\nAccept: */*\r\nAuthorization: Bearer placeholder\r\n\r\n", l.replyBytes, loadHost)
	var answered atomic.Int64
	var clients errgroup.Group
	end := time.Now().Add(loadTurn)
	for _, conn := range conns {
		clients.Go(func() error {
			defer conn.Close()
			_ = conn.SetDeadline(end.Add(Patience))
			for replies := bufio.NewReaderSize(conn, 32<<10); time.Now().Before(end); answered.Add(1) {
				if _, err := conn.Write(request); err != nil {
					return err
				}
				reply, err := http.ReadResponse(replies, nil)
				if err != nil {
					return err
				}
				if reply.StatusCode != http.StatusOK || reply.ContentLength != int64(l.replyBytes) {
					body, _ := io.ReadAll(reply.Body)
					return fmt.Errorf("got %s with %d bytes: %.300s", reply.Status, len(body), body)
				}
				if _, err := replies.Discard(l.replyBytes); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := clients.Wait()
	return answered.Load(), err
}
