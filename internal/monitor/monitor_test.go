package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yurt-sandbox/yurt/internal/metrics"
	"github.com/yurt-sandbox/yurt/internal/monitor"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func get(handler http.Handler, path string) string {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return fmt.Sprint(w.Code, " ", w.Body)
}

func TestAServiceIsAliveBeforeItIsReady(t *testing.T) {
	service := metrics.NewService()
	m := monitor.New(service)
	m.Await("Vault")
	Equal(t, "its health", get(m, "/healthz"), "200 ok\n")
	Equal(t, "its readiness", get(m, "/readyz"), "503 not ready: it is starting, and waits for Vault\n")
	Contains(t, "its metrics", get(m, "/metrics"), "\nyurt_ready 0\n")
	m.SetReadiness(func(context.Context) error { return nil })
	Equal(t, "its readiness", get(m, "/readyz"), "200 ok\n")
	Contains(t, "its metrics", get(m, "/metrics"), "\nyurt_ready 1\n")
}

func TestADependencyIsAskedSeldomWhileItIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, asked := metrics.NewService(), 0
		var answer func(context.Context) error
		service.Dependency("store", time.Minute, func(ctx context.Context) error { asked++; return answer(ctx) })
		scrape := func(up string, times int) {
			t.Helper()
			Contains(t, "the metrics", get(service.Handler(), "/"), `yurt_dependency_up{dependency="store"} `+up)
			Equal(t, "the times that it has been asked", asked, times)
		}
		answer = func(context.Context) error { return errors.New("refused") }
		scrape("0", 1)
		answer = func(context.Context) error { return nil }
		scrape("1", 2)
		answer = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		scrape("1", 2)
		time.Sleep(time.Minute)
		scrape("0", 3)
	})
}
