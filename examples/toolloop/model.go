package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
)

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// complete asks the model for its next message.
func complete(ctx context.Context, messages []message) (message, error) {
	body, err := json.Marshal(map[string]any{"model": os.Getenv("MODEL"), "messages": messages, "tools": tools})
	if err != nil {
		return message{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("MODEL_URL")+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+os.Getenv("MODEL_KEY"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return message{}, err
	}
	defer response.Body.Close()
	var answer struct{ Choices []struct{ Message message } }
	if json.NewDecoder(response.Body).Decode(&answer) != nil || len(answer.Choices) == 0 {
		return message{}, fmt.Errorf("the model's server answered %s, with no message", response.Status)
	}
	return answer.Choices[0].Message, nil
}
