package mcp

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func get(t *testing.T, handler http.HandlerFunc) *http.Response {
	client := &http.Client{Transport: inProcess{handler, slog.New(slog.DiscardHandler)}}
	return Must(client.Get("http://localhost/"))(t)
}

func TestAnAnswerStreamsAndClosingItHangsUp(t *testing.T) {
	ended := make(chan error)
	response := get(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first")
		<-r.Context().Done()
		_, err := io.WriteString(w, "unread")
		ended <- err
	})
	Equal(t, "the start", string(Must(io.ReadAll(io.LimitReader(response.Body, 5)))(t)), "first")
	Check(t, response.Body.Close())
	if <-ended == nil {
		t.Error("a write after the hang-up succeeded")
	}
}

func TestAnAnswerThatIsBrokenOffDoesNotLookWhole(t *testing.T) {
	response := get(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		panic(http.ErrAbortHandler)
	})
	_, err := io.ReadAll(response.Body)
	Equal(t, "whether it was cut short", errors.Is(err, io.ErrUnexpectedEOF), true)
	Equal(t, "the status after a bug", get(t, func(http.ResponseWriter, *http.Request) { panic("a bug") }).StatusCode, http.StatusInternalServerError)
}
