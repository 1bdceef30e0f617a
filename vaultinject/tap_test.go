package vaultinject_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	vault "github.com/hashicorp/vault/api"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// tap stands between a client and the real Vault, to see calls and to delay replies.
type tap struct {
	client *vault.Client

	mu    sync.Mutex
	calls []*http.Request
	delay func(path string)
}

// tap gives later sessions a gateway that reaches Vault through it.
func (w *world) tap() *tap {
	p := &tap{}
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(w.vault.URL))(w))
	proxy.Transport, proxy.ErrorLog = &http.Transport{}, log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(reply *http.Response) error {
		p.mu.Lock()
		p.calls = append(p.calls, reply.Request)
		delay := p.delay
		p.mu.Unlock()
		if delay != nil {
			delay(reply.Request.URL.Path)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	w.Cleanup(server.Close)
	p.client = Must(w.vault.Gateway.Clone())(w)
	Check(w, p.client.SetAddress(server.URL))
	p.client.SetToken(w.vault.Gateway.Token())
	w.useGateway(p.client)
	return p
}

// seen lists the calls whose path contains part.
func (p *tap) seen(part string) (calls []*http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range p.calls {
		if strings.Contains(call.URL.Path, part) {
			calls = append(calls, call)
		}
	}
	return calls
}

// hold keeps back, until release, Vault's replies to calls whose path contains part.
func (p *tap) hold(part string) (entered <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(first) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = func(path string) {
		if strings.Contains(path, part) {
			enter()
			<-released
		}
	}
	return first, sync.OnceFunc(func() { close(released) })
}
