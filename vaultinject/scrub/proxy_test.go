package scrub

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestHeadersBodyAndTrailers(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		for coding := range encoders {
			for sent, want := range twins {
				// Without an announcement, Response.Trailer starts out nil.
				for _, announced := range []bool{true, false} {
					r := get(t, proxyTo(t, http2, func(w http.ResponseWriter, _ *http.Request) {
						trailer := http.TrailerPrefix + "Late"
						if announced {
							trailer = "Late"
							w.Header().Set("Trailer", trailer)
						}
						w.Header().Set("Early", sent)
						w.Header().Set("Content-Encoding", codingName(coding))
						fmt.Fprint(w, encode(coding, strings.Repeat(sent+"\n", 3000)))
						w.(http.Flusher).Flush()
						w.Header().Set(trailer, sent)
					}))
					Equal(t, "HTTP/2", r.ProtoMajor == 2, http2)
					Equal(t, coding+" header", r.Header.Get("Early"), want)
					Equal(t, coding+" body", readAll(t, r.Body), strings.Repeat(want+"\n", 3000))
					Equal(t, coding+" trailer", r.Trailer.Get("Late"), want)
				}
			}
		}
	})
}

func TestTrailerNames(t *testing.T) {
	r := rawReply(strings.NewReader(""))
	r.Trailer = http.Header{"X-Token123": nil, "X-Token124": nil}
	Check(t, New([]string{"tOKEN123"}).Response(r))
	Equal(t, "the announcement", fmt.Sprint(r.Trailer), "map[X-Token124:[]]")
	r.Trailer.Set("X-Token123", "late")
	readAll(t, r.Body)
	Equal(t, "the trailers", fmt.Sprint(r.Trailer), "map[X-Token124:[]]")
}

func TestContentLengthStaysRight(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		r := get(t, proxyTo(t, http2, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, secret) }))
		Equal(t, "the length", r.ContentLength, int64(len(secret)))
		Equal(t, "the body", readAll(t, r.Body), stars)
	})
}

func TestRepliesWithoutABody(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		for _, coding := range []string{"gzip", "compress"} {
			for method, statuses := range map[string][]int{http.MethodHead: {200}, http.MethodGet: {200, 204, 304}} {
				for _, status := range statuses {
					proxy := proxyTo(t, http2, func(w http.ResponseWriter, _ *http.Request) {
						w.Header().Set("Content-Encoding", coding)
						w.WriteHeader(status)
					})
					r := Must(proxy.Client().Do(Must(http.NewRequest(method, proxy.URL, nil))(t)))(t)
					Equal(t, "the status", r.StatusCode, status)
					Equal(t, "the body", readAll(t, r.Body), "")
					Check(t, r.Body.Close())
				}
			}
		}
	})
}

func TestUnknownCodingIsABadGateway(t *testing.T) {
	r := get(t, proxyTo(t, false, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "compress")
		fmt.Fprint(w, secret)
	}))
	Equal(t, "the status", r.StatusCode, http.StatusBadGateway)
	Equal(t, "the body", readAll(t, r.Body), "")
}

func TestEventsArriveBeforeTheOriginContinues(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		for coding := range encoders {
			events := make(chan string)
			r := get(t, proxyTo(t, http2, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				w.Header().Set("Content-Encoding", codingName(coding))
				w.(http.Flusher).Flush()
				stream := encoders[coding](w)
				defer stream.Close()
				for event := range events {
					fmt.Fprint(stream, event)
					stream.Flush()
					w.(http.Flusher).Flush()
				}
			}))
			t.Run(coding, func(t *testing.T) {
				defer close(events)
				for sent, want := range twins {
					events <- "data: " + sent + "\n\n"
					wantNext(t, r.Body, "data: "+want+"\n\n")
					events <- "data: " + sent[:9]
					wantNext(t, r.Body, "data: ")
					events <- sent[9:] + "\n\n"
					wantNext(t, r.Body, want+"\n\n")
				}
				// A decoder must not wait for input because it has just filled a buffer.
				for _, size := range []int{chunkSize - 1, chunkSize, chunkSize + 1, 4 * chunkSize} {
					event := strings.Repeat("x", size-2) + "\n\n"
					events <- event
					wantNext(t, r.Body, event)
				}
			})
			Equal(t, "the rest", readAll(t, r.Body), "")
		}
	})
}
