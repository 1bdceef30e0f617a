package egress

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/gateway/authority"
	"github.com/yurt-sandbox/yurt/gateway/spool"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

const (
	// The resolver knows originName and the names under it, and no others.
	originName    = "origin.test"
	originAddress = "127.0.0.2"
	secret        = "sk-live-7Qz4vN8xWk2mR5tYb9Lc"
)

var (
	stopShared  = func() {}
	sharedVault = sync.OnceValues(func() (*vaulttest.Server, error) {
		server, err := vaulttest.Launch()
		if err == nil {
			stopShared = server.Stop
		}
		return server, err
	})
	lastID atomic.Int64
)

func TestMain(m *testing.M) {
	status := m.Run()
	stopShared()
	os.Exit(status)
}

// world is one host's services, with a resolver and an origin on loopback. Tests
// measure the whole process's heap and goroutines, so none runs in parallel.
type world struct {
	testing.TB
	services Services
	vault    *vaulttest.Server
	issuer   *authority.Issuer
	// listener is the origin's. Every tap has its port, since that is the port dialled.
	listener net.Listener
	port     uint16
	scheme   string
	guests   int
	// asked has the names that reached the resolver.
	asked journal
	// greeted, if set, runs during each of the origin's TLS handshakes.
	greeted atomic.Pointer[func()]

	stored  string
	audited []api.AuditEvent
}

type options struct {
	proxy          string
	pool           int
	audit          spool.Limits
	bytesPerSecond rate.Limit
}

func newWorld(t testing.TB, o options) *world {
	w := &world{TB: t, vault: Must(sharedVault())(t), listener: Must(net.Listen("tcp", originAddress+":0"))(t), scheme: "https"}
	t.Cleanup(func() { _ = w.listener.Close() })
	w.port = w.listener.Addr().(*net.TCPAddr).AddrPort().Port()
	w.services.Log = slog.New(slog.NewTextHandler(failOnLog{t}, &slog.HandlerOptions{Level: slog.LevelError}))
	w.services.Network = Must(upstream.New(upstream.Settings{
		AllowPrivate: []string{"127.0.0.0/8"}, Resolver: w.startResolver(), Roots: originIdentity().pem, Proxy: o.proxy,
	}))(t)
	w.services.Authority = authority.New(w.vault.Gateway, w.vault.Mounts.PKI)
	w.issuer = Must(w.services.Authority.Issuer(""))(t)
	w.services.Injector = vaultinject.NewInjector(w.vault.Gateway, w.vault.Mounts, w.services.Log)
	w.services.Audit = Must(spool.Open(t.TempDir(), cmp.Or(o.audit, spool.DefaultLimits)))(t)
	w.services.BytesPerSecond = cmp.Or(o.bytesPerSecond, rate.Inf)
	w.services.Sockets = NewSocketPool(cmp.Or(o.pool, 4*maxSockets))
	return w
}

// failOnLog shows the panics that net/http recovers from.
type failOnLog struct{ testing.TB }

func (f failOnLog) Write(line []byte) (int, error) {
	f.Errorf("the gateway logged %s", line)
	return len(line), nil
}

func (w *world) startResolver() string {
	conn, started := Must(net.ListenPacket("udp", "127.0.0.1:0"))(w), make(chan struct{})
	server := &dns.Server{PacketConn: conn, NotifyStartedFunc: func() { close(started) }, Handler: dns.HandlerFunc(w.resolve)}
	go func() { _ = server.ActivateAndServe() }()
	<-started
	w.Cleanup(func() { _ = server.Shutdown() })
	return conn.LocalAddr().String()
}

func (w *world) resolve(out dns.ResponseWriter, query *dns.Msg) {
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	name := strings.TrimSuffix(question.Name, ".")
	w.asked.add(name)
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: 60}
	switch {
	case !underOrigin(name):
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: netip.MustParseAddr(originAddress).AsSlice()}}
	case question.Qtype == dns.TypeTXT:
		// This is too long for a guest's datagram.
		text := strings.Repeat("t", 200)
		reply.Answer = []dns.RR{&dns.TXT{Hdr: header, Txt: []string{text, text, text}}}
	}
	_ = out.WriteMsg(reply)
}

func underOrigin(name string) bool { return strings.HasSuffix("."+name, "."+originName) }

func (w *world) host(name string) string { return fmt.Sprint(name, ":", w.port) }

func (w *world) url(name, path string) string { return w.scheme + "://" + w.host(name) + path }

// events collects the queue as the control plane does, and returns all of a sandbox's so far.
func (w *world) events(g *guest) (events []api.AuditEvent) {
	for {
		batch := Must(w.services.Audit.Next(w.stored))(w)
		if w.stored, w.audited = batch.Name, append(w.audited, batch.Events...); batch.Name == "" {
			break
		}
	}
	for _, event := range w.audited {
		if event.Sandbox == g.id {
			events = append(events, event)
		}
	}
	return events
}

// journal is what a server has seen.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// take returns the entries since the last call.
func (j *journal) take() (entries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}

func (j *journal) text() string { return strings.Join(j.take(), "; ") }
