package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// maxEventBytes is well above the largest event, whose bytes are all escaped.
const maxEventBytes = 8 << 20

// readStream sends r again, as use has left it, each time that its stream of events breaks.
func (c *Client) readStream(ctx context.Context, r *request, use func(id, event string, data []byte, progress func()) error) error {
	return c.retry(ctx, func(progress func()) error {
		response, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return readEvents(response.Body, func(id, event string, data []byte) error { return use(id, event, data, progress) })
	})
}

// readEvents passes on each server-sent event, up to and including EventExit. A keepalive has no name.
func readEvents(body io.Reader, use func(id, event string, data []byte) error) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventBytes)
	var id, event string
	var data []byte
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
		switch {
		case string(field) == "id":
			id = string(value)
		case string(field) == "event":
			event = string(value)
		case string(field) == "data":
			data = append(data[:0], value...)
		case len(lines.Bytes()) == 0:
			if err := use(id, event, data); err != nil || event == EventExit {
				return err
			}
			id, event = "", ""
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}

func with[Payload any](data []byte, use func(Payload) error) error {
	var payload Payload
	if err := json.Unmarshal(data, &payload); err != nil {
		return final{fmt.Errorf("read an event: %w", err)}
	}
	return use(payload)
}
