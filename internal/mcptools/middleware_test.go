package mcptools

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	server := Must(New(t.Context(), Config{Settings: Must(settingsOf(t, ""))(t), Log: slog.New(slog.DiscardHandler)}))(t)
	mcp.AddTool(server, &mcp.Tool{Name: "faulty"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		panic("a bug")
	})
	near, far := mcp.NewInMemoryTransports()
	Must(server.Connect(t.Context(), far, nil))(t)
	client := Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), near, nil))(t)
	defer client.Close()
	_, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "faulty"})
	Contains(t, "the failure", fmt.Sprint(err), "the server's log has the cause")
	Must(client.ListTools(t.Context(), nil))(t)
}
