package egress

import (
	"net/http"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// Over plain HTTP, the proxy's own pages cannot be told from an origin's.
func TestProxysErrorPageHidesItsPassword(t *testing.T) {
	for _, status := range []int{http.StatusProxyAuthRequired, http.StatusServiceUnavailable} {
		p := newProxied(t, plainHTTP, quoteRequest(status))
		got := p.client.getFrom(farName, "/")
		Equal(t, "the number of requests to the proxy", len(p.atProxy.take()), 1)
		p.wantNoPassword(got)
	}
}
