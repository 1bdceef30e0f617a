// Command toolloop is a small coding agent: a model works on a task, with a sandbox as its only tool.
//
//	eval "$(yurt env)"
//	export MODEL_URL=http://localhost:11434/v1 MODEL=qwen3 MODEL_KEY=
//	go run ./examples/toolloop "Write fizzbuzz.py, and test it"
//
// MODEL_URL is any server of the chat completions API. Its key stays out of the sandbox.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/yurt-sandbox/yurt/api"
)

const maxTurns = 40

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := work(ctx, os.Args[1:])
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, args []string) error {
	if len(args) != 1 || os.Getenv("MODEL_URL") == "" {
		return errors.New("set MODEL_URL and MODEL, and give the task as one argument")
	}
	client := &api.Client{URL: os.Getenv("YURT_URL"), Key: os.Getenv("YURT_API_KEY")}
	// The time to live cleans up if this program is killed.
	sandbox, err := client.CreateSandbox(ctx, api.CreateSandbox{TTLSeconds: 3600})
	if err != nil {
		return err
	}
	defer func() { _ = client.DeleteSandbox(context.WithoutCancel(ctx), sandbox.ID) }()

	messages := []message{{Role: "system", Content: "You work in a Debian sandbox with Python and git, and no network."}, {Role: "user", Content: args[0]}}
	for range maxTurns {
		reply, err := complete(ctx, messages)
		if err != nil {
			return err
		}
		if messages = append(messages, reply); len(reply.ToolCalls) == 0 {
			fmt.Println(reply.Content)
			return nil
		}
		for _, call := range reply.ToolCalls {
			log.Printf("%s %.200q", call.Function.Name, call.Function.Arguments)
			result, err := useTool(ctx, client, sandbox.ID, call)
			if err != nil {
				// The model can often put its own mistake right.
				result = "error: " + err.Error()
			}
			messages = append(messages, message{Role: "tool", ToolCallID: call.ID, Content: result})
		}
	}
	return fmt.Errorf("the model had not finished after %d turns", maxTurns)
}
