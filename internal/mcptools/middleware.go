package mcptools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// survive is needed because the SDK handles a message outside net/http's recovery,
// where a panic would end the replica.
func (s *server) survive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				s.log.ErrorContext(ctx, "an MCP call panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
				result, err = nil, errors.New("the call failed; the server's log has the cause")
			}
		}()
		return next(ctx, method, request)
	}
}

// dropNulls serves the models that send null for each argument that they mean to leave out.
func dropNulls(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		var named map[string]json.RawMessage
		if call, ok := request.(*mcp.CallToolRequest); ok && bytes.Contains(call.Params.Arguments, []byte("null")) && json.Unmarshal(call.Params.Arguments, &named) == nil {
			maps.DeleteFunc(named, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
			call.Params.Arguments, _ = json.Marshal(named)
		}
		return next(ctx, method, request)
	}
}

// trimErrors is needed because an error can quote a whole argument, or a guest.
func (s *server) trimErrors(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		if called, ok := result.(*mcp.CallToolResult); ok && err == nil && called.IsError {
			for _, content := range called.Content {
				if text, ok := content.(*mcp.TextContent); ok && len(text.Text) > s.OutputBytes {
					kept := newExcerpt(s.OutputBytes, 0)
					kept.add([]byte(text.Text))
					head, tail := kept.pieces(false)
					text.Text = fmt.Sprintf("%s[Trimmed: %d bytes are left out here.]%s", head, tail.offset-head.end(), tail)
				}
			}
		}
		return result, err
	}
}
