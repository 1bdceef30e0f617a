package envd

import (
	"bufio"
	"context"
	"encoding/json"
	"io"

	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// listing serves a call whose answer is one list, under a field. It writes that as it
// comes, since a guest decides how long it is and Connect would hold it whole.
func listing[In, Item any](s *server, procedure string, action controlplane.Action, field string, handle func(context.Context, call, *In, func(Item) error) error) {
	const maxRequestBytes, heldBytes = 64 << 10, 64 << 10
	s.route("POST "+procedure, action, func(ctx context.Context, c call) error {
		if err := c.requireJSON(); err != nil {
			return err
		}
		var in In
		message, err := io.ReadAll(io.LimitReader(steadyBody(&c), maxRequestBytes+1))
		if len(message) > maxRequestBytes {
			return invalid("the message is over the limit of %d bytes", maxRequestBytes)
		} else if err != nil {
			return malformed("JSON", err)
		} else if err := jsonCodec("").Unmarshal(message, &in); err != nil {
			return invalid("%v", err)
		}

		answer := edge.NewDownload(c.w, "application/json")
		out := bufio.NewWriterSize(answer, heldBytes)
		encoder, separator := json.NewEncoder(out), ""
		_, _ = out.WriteString(`{"` + field + `":[`)
		err = handle(ctx, c, &in, func(item Item) error {
			_, _ = out.WriteString(separator)
			separator = ","
			return encoder.Encode(item)
		})
		if err == nil {
			_, _ = out.WriteString("]}")
			err = out.Flush()
		}
		return answer.End(err)
	})
}
