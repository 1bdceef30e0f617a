package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// mcpClient is a session, and the sandbox that its calls are on unless they name one.
type mcpClient struct {
	*mcp.ClientSession
	sandbox string
}

// An mcpTransport takes each setting as name=value.
type mcpTransport func(h holder, settings ...string) mcp.Transport

func mcpOverStdio(h holder, settings ...string) mcp.Transport {
	args := []string{"mcp"}
	for _, setting := range settings {
		args = append(args, "--"+setting)
	}
	return &mcp.CommandTransport{Command: h.yurt(args...)}
}

func mcpOverHTTP(h holder, settings ...string) mcp.Transport {
	query := url.Values{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		query.Add(name, value)
	}
	return &mcp.StreamableClientTransport{Endpoint: access.URL + "/mcp?" + query.Encode(), HTTPClient: &http.Client{Transport: mcpBearer(h.Key)}}
}

type mcpBearer string

func (key mcpBearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

func connectMCP(t testing.TB, transport mcp.Transport) mcpClient {
	t.Helper()
	session := Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))(t)
	t.Cleanup(func() { _ = session.Close() })
	return mcpClient{ClientSession: session}
}

// newMCPProject deletes the project's sandboxes after the test.
func newMCPProject(t testing.TB, name string) holder {
	h := newProject(t, "mcp", name)
	t.Cleanup(func() {
		for _, sandbox := range Must(h.Sandboxes(context.Background(), api.SandboxFilter{}))(t).Items {
			Check(t, h.DeleteSandbox(context.Background(), sandbox.ID))
		}
	})
	return h
}

func (c mcpClient) in(sandbox string) mcpClient { return mcpClient{c.ClientSession, sandbox} }

// try takes arguments as name, value, name... A failure of the protocol reads as one of the tool.
func (c mcpClient) try(t testing.TB, tool string, arguments ...any) (text string, result *mcp.CallToolResult) {
	named := map[string]any{}
	if c.sandbox != "" {
		named["sandbox"] = c.sandbox
	}
	for pair := range slices.Chunk(arguments, 2) {
		named[pair[0].(string)] = pair[1]
	}
	result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: named})
	if err != nil {
		return fmt.Sprint("the protocol failed: ", err), &mcp.CallToolResult{IsError: true}
	}
	return result.Content[0].(*mcp.TextContent).Text, result
}

func (c mcpClient) call(t testing.TB, tool string, arguments ...any) string {
	t.Helper()
	text, result := c.try(t, tool, arguments...)
	if result.IsError {
		t.Fatalf("%s: %s", tool, text)
	}
	return text
}

func (c mcpClient) refuses(t testing.TB, cause, tool string, arguments ...any) {
	t.Helper()
	if text, result := c.try(t, tool, arguments...); !result.IsError || !strings.Contains(text, cause) {
		t.Errorf("%s answered %.500q, and not an error with %q", tool, text, cause)
	}
}

// sh returns the output of a script that must succeed.
func (c mcpClient) sh(t testing.TB, script string) string {
	t.Helper()
	return mcpFind(t, `(?s)^Exit code 0 [^\n]*\n?(.*)`, c.call(t, "run_command", "command", script, "wait_seconds", 600))
}

func (c mcpClient) create(t testing.TB) mcpClient {
	t.Helper()
	return c.in(mcpFind(t, `sandbox (\w+)`, c.call(t, "create_sandbox")))
}

// refusesTheSandbox tries every tool that takes one.
func (c mcpClient) refusesTheSandbox(t testing.TB, cause string) {
	t.Helper()
	arguments := map[string][]any{
		"run_command": {"command", "true"}, "read_output": {"command_id", "c1"}, "stop_command": {"command_id", "c1"},
		"read_file": {"path", "/etc/hostname"}, "write_file": {"path", "/tmp/refused", "content", ""}, "expose_port": {"port", 8000},
	}
	for _, name := range c.toolNames(t) {
		if name != "create_sandbox" && name != "list_sandboxes" {
			c.refuses(t, cause, name, arguments[name]...)
		}
	}
}

func (c mcpClient) toolNames(t testing.TB) (names []string) {
	for _, tool := range Must(c.ListTools(t.Context(), nil))(t).Tools {
		names = append(names, tool.Name)
	}
	return names
}

func mcpFind(t testing.TB, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("%.500q does not match %s", text, pattern)
	}
	return match[1]
}
