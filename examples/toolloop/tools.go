package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// maxResultBytes keeps one result from filling the model's context.
const maxResultBytes = 16 << 10

var tools = []any{
	tool("run", "Run a shell line, for up to two minutes.", "command"),
	tool("read_file", "Read the start of a text file.", "path"),
	tool("write_file", "Replace a text file, and make its folders.", "path", "content"),
}

func tool(name, description string, parameters ...string) any {
	properties := map[string]any{}
	for _, parameter := range parameters {
		properties[parameter] = map[string]string{"type": "string"}
	}
	return map[string]any{"type": "function", "function": map[string]any{
		"name": name, "description": description, "parameters": map[string]any{"type": "object", "properties": properties, "required": parameters},
	}}
}

func useTool(ctx context.Context, client *api.Client, sandbox string, call toolCall) (string, error) {
	var in struct{ Command, Path, Content string }
	if err := json.Unmarshal([]byte(call.Function.Arguments), &in); err != nil {
		return "", err
	}
	switch call.Function.Name {
	case "run":
		result, err := client.Run(ctx, sandbox, api.RunCommand{Cmd: in.Command, TimeoutSeconds: 120})
		if err != nil || result.ExitCode == nil {
			return "the sandbox was lost", err
		}
		output := result.Stdout + result.Stderr
		return fmt.Sprintf("%s, with code %d\n%s", result.Reason, *result.ExitCode, output[max(0, len(output)-maxResultBytes):]), nil
	case "read_file":
		file, err := client.ReadFile(ctx, sandbox, api.Place{Path: in.Path}, 0, 0)
		if err != nil {
			return "", err
		}
		defer file.Close()
		text, err := io.ReadAll(io.LimitReader(file, maxResultBytes))
		return string(text), err
	case "write_file":
		file, err := client.WriteFile(ctx, sandbox, api.Place{Path: in.Path}, "", strings.NewReader(in.Content))
		return "wrote " + file.Path, err
	default:
		return "", fmt.Errorf("there is no tool %q", call.Function.Name)
	}
}
