package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// wire is how a client and an origin speak.
type wire string

const (
	plainHTTP wire = "plain"
	overHTTP1 wire = "HTTP1"
	overHTTP2 wire = "HTTP2"
)

func (v wire) protocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(v != overHTTP2)
	protocols.SetHTTP2(v == overHTTP2)
	return protocols
}

func overEach(t *testing.T, test func(*testing.T, wire), wires ...wire) {
	for _, v := range wires {
		t.Run(string(v), func(t *testing.T) { test(t, v) })
	}
}

type identity struct {
	certificate tls.Certificate
	pem         string
}

// originIdentity is not trusted by guests, so a request that succeeds was inspected.
var originIdentity = sync.OnceValue(func() identity {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{DNSNames: []string{originName, "*." + originName, farName}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		panic(err)
	}
	return identity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}
})

// farName is known only to the operator's proxy.
const farName = "far.test"

func (w *world) serve(v wire, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, Protocols: v.protocols(), ErrorLog: discard}
	server.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if greeted := w.greeted.Load(); greeted != nil {
			(*greeted)()
		}
		return new(originIdentity().certificate), nil
	}}
	w.Cleanup(func() { _ = server.Close() })
	if v == plainHTTP {
		w.scheme = "http"
		go func() { _ = server.Serve(w.listener) }()
	} else {
		go func() { _ = server.ServeTLS(w.listener, "", "") }()
	}
}

func sayOK(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, "ok") }

func flush(out http.ResponseWriter) { _ = http.NewResponseController(out).Flush() }

// await fails the test if the event is not coming.
func await[T any](t testing.TB, what string, events <-chan T) (event T) {
	t.Helper()
	select {
	case event = <-events:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return event
}

func settles(t testing.TB, what string, get func() int, want int) {
	t.Helper()
	Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s is %d, want %d", what, got, want)
		}
		return nil
	})
}

func liveHeap() int64 {
	// The first collection only ages what sync.Pools hold.
	runtime.GC()
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s is %.2000q, which shows %q", what, text, part)
		}
	}
}
