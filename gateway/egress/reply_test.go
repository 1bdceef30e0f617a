package egress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/andybalholm/brotli"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestLargeDecodersAreRationed(t *testing.T) {
	w, release := newWorld(t, options{}), make(chan struct{})
	var packed bytes.Buffer
	packer := brotli.NewWriter(&packed)
	Must(io.WriteString(packer, secret))(t)
	Check(t, packer.Close())
	bodies := map[string][]byte{"br": packed.Bytes(), "gzip": gzipped(t, []byte(secret))}
	w.serve(overHTTP2, func(out http.ResponseWriter, in *http.Request) {
		coding := in.URL.Path[1:]
		out.Header().Set("Content-Encoding", coding)
		if flush(out); in.URL.RawQuery == "held" {
			<-release
		}
		_, _ = out.Write(bodies[coding])
	})
	g := w.newGuest().withCredential()
	c := g.client(overHTTP2)
	for range maxLargeDecoders {
		reply := Must(c.RoundTrip(c.request(http.MethodGet, "/br?held", nil)))(t)
		defer reply.Body.Close()
	}
	w.wantStatus("one br reply too many", c.get("/br"), http.StatusTooManyRequests)
	w.wantStatus("a zstd reply", c.get("/zstd"), http.StatusTooManyRequests)
	Equal(t, "a gzip reply", c.get("/gzip").body, masked)
	Equal(t, "the neighbour's reply", w.newGuest().withCredential().client(overHTTP2).get("/br").body, masked)
	close(release)
	settles(t, "the number of decoders", func() int { return len(g.web.largeDecoders) }, 0)
	Equal(t, "a later reply", c.get("/br").body, masked)
}

func TestRepliesAreScrubbedBeforeTheFirstInjection(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		w := newWorld(t, options{})
		w.serve(v, func(out http.ResponseWriter, in *http.Request) {
			fmt.Fprint(out, in.Header.Get("Authorization"), secret)
		})
		c := w.newGuest().withCredential(securedPath).client(v)
		// The gateway does not wait long for a busy Vault.
		Eventually(t, func() error {
			if got := c.get("/log"); got.body != masked {
				return fmt.Errorf("the reply is %d %q", got.status, got.body)
			}
			return nil
		})
	}, plainHTTP, overHTTP1)
}

func TestCompressedCallsToAScrubbedHostAreNotSent(t *testing.T) {
	w := newWorld(t, options{})
	var seen journal
	w.serve(overHTTP2, func(_ http.ResponseWriter, in *http.Request) { seen.add(in.URL.Path) })
	scrubbed, other := w.newGuest().withCredential(securedPath).client(overHTTP2), w.newGuest().client(overHTTP2)
	for _, header := range []string{"Grpc-Encoding", "Connect-Content-Encoding"} {
		call := func(c client, path, coding string) result {
			request := c.request(http.MethodPost, path, nil)
			request.Header.Set(header, coding)
			return c.send(request)
		}
		for _, path := range []string{securedPath, "/open"} {
			refused := call(scrubbed, path, "gzip")
			w.wantStatus("a compressed call", refused, http.StatusForbidden)
			Contains(t, "the reason", refused.body, "compression")
			Equal(t, "what the origin got", seen.text(), "")
			w.wantStatus("an uncompressed call", call(scrubbed, path, "identity"), http.StatusOK)
			w.wantStatus("a compressed call with no credential", call(other, path, "gzip"), http.StatusOK)
			seen.take()
		}
	}
}

func TestAReplyOfKnownLengthIsNotHeldBack(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		for _, size := range []int{0, 10, 100_000} {
			w, release := newWorld(t, options{}), make(chan struct{})
			w.serve(v, func(out http.ResponseWriter, in *http.Request) {
				out.Header().Set("Content-Length", "1000000")
				_, _ = out.Write(noise[:size])
				if flush(out); in.URL.Path == "/pauses" {
					<-release
				}
			})
			c := w.newGuest().client(v)
			for _, path := range []string{"/pauses", "/breaks-off"} {
				ctx, cancel := context.WithTimeout(t.Context(), Patience)
				reply := Must(c.RoundTrip(c.request(http.MethodGet, path, nil).WithContext(ctx)))(t)
				start := make([]byte, size)
				Must(io.ReadFull(reply.Body, start))(t)
				Equal(t, "whether the start of "+path+" is right", bytes.Equal(start, noise[:size]), true)
				cancel()
				_ = reply.Body.Close()
			}
			close(release)
		}
	}, plainHTTP, overHTTP1, overHTTP2)
}
