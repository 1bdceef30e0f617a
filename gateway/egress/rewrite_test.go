package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestRequestTrailersReachTheOrigin(t *testing.T) {
	overEach(t, func(t *testing.T, origin wire) {
		w := newWorld(t, options{})
		w.serve(origin, func(out http.ResponseWriter, in *http.Request) {
			body, _ := io.ReadAll(in.Body)
			fmt.Fprintf(out, "%s %v", body, in.Trailer)
		})
		g := w.newGuest().withCredential()
		for _, v := range []wire{overHTTP1, overHTTP2} {
			c := g.client(v)
			request := c.request(http.MethodPost, "/", io.MultiReader(strings.NewReader("body")))
			request.Trailer = http.Header{"X-Sum": {"abc"}, "X-Forwarded-Host": {"other.test"}, "X_host": {"other.test"}}
			if v == overHTTP1 {
				// HTTP/2 itself refuses these.
				request.Trailer["Authorization"], request.Trailer["Host"] = []string{"own"}, []string{"other.test"}
			}
			Equal(t, "what the origin got from "+string(v), c.send(request).body, "body map[X-Sum:[abc]]")
		}
	}, overHTTP1, overHTTP2)
}
