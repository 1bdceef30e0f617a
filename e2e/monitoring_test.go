package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/monitor/monitortest"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var monitored = []string{stack.Control, stack.Host, stack.Gateway, stack.Driver}

func scrapeAll(t testing.TB) map[string]monitortest.Scrape {
	scrapes := map[string]monitortest.Scrape{}
	for _, service := range monitored {
		scrapes[service] = Must(monitortest.Get(local.MetricsURL(service)))(t)
	}
	return scrapes
}

func metricsAddress(t testing.TB, service string) string {
	return Must(url.Parse(local.MetricsURL(service)))(t).Host
}

type logLine struct {
	Msg, API, Operation, Sandbox, Code string
	Status                             int
	Duration                           float64 `json:"duration_ms"`
	Project                            int64   `json:"project_id"`
	Key                                string  `json:"key_id"`
	ID                                 string  `json:"request_id"`
	ClientID                           string  `json:"client_request_id"`
}

func logOf(t testing.TB, service string) string {
	return string(Must(os.ReadFile(filepath.Join(stateDir(), "logs", service+".log")))(t))
}

// requestLines gives those of a service's log that hold text.
func requestLines(t testing.TB, service, text string) (lines []logLine) {
	for raw := range strings.Lines(logOf(t, service)) {
		var line logLine
		if strings.Contains(raw, text) && json.Unmarshal([]byte(raw), &line) == nil && line.Msg == "request" {
			lines = append(lines, line)
		}
	}
	return lines
}

// awaitLine waits, since a line is written after its answer.
func awaitLine(t testing.TB, service, text, operation string) (line logLine) {
	t.Helper()
	Eventually(t, func() error {
		lines := requestLines(t, service, text)
		i := slices.IndexFunc(lines, func(line logLine) bool { return strings.HasSuffix(line.Operation, operation) })
		if i < 0 {
			return fmt.Errorf("the log of %s has no %s with %s, but has %+v", service, operation, text, lines)
		}
		line = lines[i]
		return nil
	})
	return line
}

func idOf(response *http.Response) string { return response.Header.Get("X-Request-Id") }

func TestAnOperatorCanWatchTheStack(t *testing.T) {
	t.Parallel()
	startPrometheus(t)
	before := scrapeAll(t)
	h := newMCPProject(t, "watched")
	world.Point("metrics.test", "127.0.0.1")
	world.Serve("watched.test", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	created := h.request(t, http.MethodPost, "/sandboxes", `{"network": {"allow": ["watched.test"]}, "env": {"A": "in-a-body"}}`, "X-Request-Id", "from-the-caller")
	id := decode[api.Sandbox](t, created, http.StatusCreated).ID
	g := guestIn(t, h.Client, id)

	t.Run("guests reach no service's metrics", func(t *testing.T) {
		allowed := []string{"watched.test"}
		for _, service := range monitored {
			allowed = append(allowed, strings.Replace(metricsAddress(t, service), "127.0.0.1", "metrics.test", 1))
		}
		g.set(t, allowing(slices.Compact(slices.Sorted(slices.Values(allowed)))...))
		g.get(t, "http://watched.test/").want(t, http.StatusOK, "")
		for _, address := range allowed[1:] {
			g.get(t, "http://"+address+"/metrics").want(t, http.StatusForbidden, "Yurt's own services")
		}
	})

	t.Run("a request has one line, and its id is in the logs of the services that it called", func(t *testing.T) {
		line := awaitLine(t, stack.Control, idOf(created), "createSandbox")
		Equal(t, "whether it has a duration and a project", line.Duration > 0 && line.Project > 0, true)
		Equal(t, "the line", line, logLine{
			Msg: "request", API: "rest", Operation: "createSandbox", Status: http.StatusCreated, Sandbox: id, Key: h.id,
			ID: idOf(created), ClientID: "from-the-caller", Duration: line.Duration, Project: line.Project,
		})
		Equal(t, "its lines", len(requestLines(t, stack.Control, idOf(created))), 1)
		awaitLine(t, stack.Host, idOf(created), "/v1/claim")

		polled := h.request(t, http.MethodGet, "/sandboxes/"+id+"/commands", "")
		Equal(t, "a poll's status", polled.StatusCode, http.StatusOK)
		ran := h.request(t, http.MethodPost, "/sandboxes/"+id+"/commands", `{"cmd": "true"}`)
		Equal(t, "the gateway's sandbox", awaitLine(t, stack.Gateway, idOf(ran), "/agent").Sandbox, id)
		for _, service := range []string{stack.Control, stack.Gateway} {
			Equal(t, "a poll's lines in the log of "+service, len(requestLines(t, service, idOf(polled))), 0)
		}

		refused := h.request(t, http.MethodGet, "/sandboxes/in-a-path/files?path=in-a-query", "", "X-Request-Id", "in-a-header and more")
		line = awaitLine(t, stack.Control, idOf(refused), "readFile")
		Equal(t, "a refusal's code", line.Code, string(api.CodeSandboxNotFound))
		for _, text := range []string{"in-a-path", "in-a-query", "in-a-header", "in-a-body", h.Key} {
			for _, service := range monitored[:3] {
				Equal(t, "whether the log of "+service+" has "+text, strings.Contains(logOf(t, service), text), false)
			}
		}
	})

	t.Run("so do E2B's and MCP's", func(t *testing.T) {
		extended := h.asSDK(t, http.MethodPost, "/sandboxes/"+id+"/timeout", `{"timeout": 3600}`)
		line := awaitLine(t, stack.Control, idOf(extended), "POST /sandboxes/{id}/timeout")
		Equal(t, "the API, the key and the sandbox", [3]string{line.API, line.Key, line.Sandbox}, [3]string{"e2b", h.id, id})

		caller := h.token(t, id, api.CreateToken{})
		connectMCP(t, mcpOverHTTP(caller)).call(t, "run_command", "command", "true")
		line = awaitLine(t, stack.Control, caller.id, "runCommand")
		Equal(t, "the API of a tool's call", line.API, "mcp")
		Equal(t, "the API of its message", awaitLine(t, stack.Control, line.ID, "message").API, "mcp")
	})

	t.Run("the API's address gives metrics to an operator alone", func(t *testing.T) {
		wantAnswer(t, visit(t, http.MethodGet, access.URL+"/metrics", nil), http.StatusUnauthorized, "--metrics-listen")
		wantAnswer(t, visit(t, http.MethodGet, access.URL+"/metrics", nil, "Authorization", "Bearer "+h.Key), http.StatusForbidden, "operator")
		response := visit(t, http.MethodGet, access.URL+"/metrics", nil, "Authorization", "Bearer "+access.APIKey)
		Contains(t, "an operator's answer", string(Must(io.ReadAll(response.Body))(t)), "yurt_leader 1")
	})

	t.Run("each is alive and ready", func(t *testing.T) {
		for _, base := range []string{access.URL + "/", local.MetricsURL(stack.Control), local.MetricsURL(stack.Host), local.MetricsURL(stack.Gateway), local.MetricsURL(stack.Driver)} {
			for _, check := range []string{"healthz", "readyz"} {
				fetch(t, http.DefaultClient, http.MethodGet, strings.TrimSuffix(base, "metrics")+check).want(t, http.StatusOK, "ok")
			}
		}
		fetch(t, http.DefaultClient, http.MethodPost, strings.TrimSuffix(local.MetricsURL(stack.Driver), "metrics")+"v1/ping").want(t, http.StatusNotFound, "")
	})

	suspended := h.request(t, http.MethodPost, "/sandboxes/"+id+"/suspend", "", "Idempotency-Key", "once")
	Equal(t, "its state", decode[api.Sandbox](t, suspended, http.StatusOK).State, api.StateSuspended)
	awaitLine(t, stack.Host, idOf(suspended), "/v1/capture")
	Must(h.WakeSandbox(t.Context(), id, api.Wake{}))(t)

	t.Run("the figures move", func(t *testing.T) {
		after := scrapeAll(t)
		for service, series := range map[string][]string{
			stack.Control: {
				`yurt_requests_total{api="rest",operation="createSandbox",status="201"}`, `yurt_request_seconds_sum{api="e2b"}`, `yurt_creates_total{pool="base"}`,
				`yurt_transition_seconds_count{transition="suspend"}`, `yurt_transition_seconds_count{transition="restore"}`,
			},
			stack.Host: {
				`yurt_requests_total{operation="POST /v1/claim",status="200"}`,
				`yurt_snapshot_transfer_seconds_count{direction="upload"}`, `yurt_snapshot_transfer_bytes_total{direction="upload"}`,
			},
			stack.Gateway: {`yurt_requests_total{api="gateway"}`},
			stack.Driver:  {`yurt_claim_seconds_count{kind="warm"}`, `yurt_claim_seconds_count{kind="furnished"}`, `yurt_restore_seconds_count{from="snapshot"}`},
		} {
			for _, name := range series {
				Equal(t, "whether "+name+" of "+service+" rose", after[service].Sum(name) > before[service].Sum(name), true)
			}
		}
		for service, series := range map[string][]string{
			stack.Control: {
				`yurt_sandboxes{state="running"}`, `yurt_hosts{state="ready"}`, `yurt_pool_target_slots{pool="base"}`, `yurt_database_connections`,
				`yurt_dependency_up{dependency="postgresql"}`, `yurt_dependency_up{dependency="vault"}`, `yurt_dependency_up{dependency="consul"}`, `yurt_dependency_up{dependency="nomad"}`,
			},
			stack.Host:    {`yurt_dependency_up{dependency="driver"}`, `yurt_dependency_up{dependency="store"}`, `yurt_dependency_up{dependency="consul"}`},
			stack.Gateway: {`yurt_dependency_up{dependency="vault"}`},
			stack.Driver:  {`yurt_slots{state="claimed"}`, `yurt_disk_free_bytes{filesystem="data"}`},
		} {
			monitortest.AwaitPositive(t, local.MetricsURL(service), append(series, "yurt_build_info", "yurt_ready", "go_goroutines", "process_resident_memory_bytes")...)
		}
	})

	t.Run("the manual and the alerts name what is served", wantNamedMetricsToExist)
	t.Run("Prometheus finds each service in Consul", wantEachServiceScraped)

	t.Run("the names pass Prometheus's lint", func(t *testing.T) {
		for service, scrape := range scrapeAll(t) {
			Equal(t, "the faults of "+service, fmt.Sprint(Must(scrape.Lint())(t)), "[]")
			for name := range scrape {
				prefix, _, _ := strings.Cut(name, "_")
				Equal(t, "whether "+name+" has a known prefix", slices.Contains([]string{"yurt", "go", "process"}, prefix), true)
			}
		}
	})
}
