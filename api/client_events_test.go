package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAProjectsEventsResumeAfterTheLastThatWasTaken(t *testing.T) {
	resumes := func(after, events string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			Equal(t, "the request", r.URL.String(), "/api/v1/events?"+after+"since=1970-01-01T00%3A00%3A01Z&user_id=u")
			fmt.Fprint(w, events)
		}
	}
	start := func(id string) string { return "id: " + id + "\nevent: start\ndata: {}\n\n" }
	change := func(id string) string {
		return "id: " + id + "\nevent: sandbox\ndata: {\"sandbox\":\"s" + id + "\"}\n\n"
	}
	client := scripted(t,
		resumes("", start("1")+"id: 2\nevent: sandbox\ndata: {\"sand"),
		resumes("after=1&", start("1")+change("2")+": keepalive\nid: 5\n\nevent: error\ndata: {\"code\":\"unavailable\"}\n\n"),
		refuse(api.CodeUnavailable),
		resumes("after=5&", start("5")+"id: 8\nevent: gap\ndata: {\"reason\":\"expired\"}\n\n"+change("9")+change("10")),
	)
	var heard []string
	// One that the client would retry, had it come from the server.
	full := api.Problemf(api.CodeUnavailable, "the listener is full")
	last, err := client.FollowEvents(t.Context(), api.EventFilter{UserID: "u", Since: time.Unix(1, 0).UTC()}, api.Listener{
		Started: func(id string) error { heard = append(heard, "start="+id); return nil },
		Gap:     func(gap api.EventsGap) error { heard = append(heard, string(gap.Reason)); return nil },
		Event: func(event api.LifecycleEvent) error {
			if event.ID == "10" {
				return full
			}
			heard = append(heard, event.Sandbox+"="+event.ID)
			return nil
		},
	})
	Equal(t, "what was heard", fmt.Sprint(heard), "[start=1 s2=2 expired s9=9]")
	Equal(t, "the id to go on from", last, "9")
	Equal(t, "whether the error is the listener's", errors.Is(err, full), true)
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestASilentStreamIsResumedButASlowListenerIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var calls []string
		client := &api.Client{URL: "http://yurt.test", HTTP: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
			if calls = append(calls, fmt.Sprint(time.Since(began).Round(time.Second), r.URL.RawQuery)); len(calls) > 1 {
				return &http.Response{StatusCode: http.StatusUnauthorized, Body: io.NopCloser(strings.NewReader(`{"code":"unauthorized"}`))}, nil
			}
			silence, end := io.Pipe()
			context.AfterFunc(r.Context(), func() { end.CloseWithError(r.Context().Err()) })
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(io.MultiReader(strings.NewReader("id: 1\nevent: start\ndata: {}\n\n"), silence))}, nil
		})}}
		_, err := client.FollowEvents(t.Context(), api.EventFilter{}, api.Listener{Started: func(string) error { time.Sleep(time.Hour); return nil }})
		Equal(t, "the calls", fmt.Sprint(calls, api.CodeOf(err)), "[0s 1h0m45safter=1]unauthorized")
	})
}
