package requestlog

import (
	"context"
	"io"
	"log/slog"

	"github.com/yurt-sandbox/yurt/api/requestid"
)

// NewLogger writes JSON lines. One that is logged with a request's context has that request's id.
func NewLogger(to io.Writer, options *slog.HandlerOptions) *slog.Logger {
	return slog.New(tagging{slog.NewJSONHandler(to, options)})
}

type tagging struct{ slog.Handler }

func (t tagging) Handle(ctx context.Context, record slog.Record) error {
	if id := requestid.Of(ctx).ID; id != "" {
		record = record.Clone()
		record.AddAttrs(slog.String("request_id", id))
	}
	return t.Handler.Handle(ctx, record)
}

func (t tagging) WithAttrs(attrs []slog.Attr) slog.Handler {
	return tagging{t.Handler.WithAttrs(attrs)}
}

func (t tagging) WithGroup(name string) slog.Handler { return tagging{t.Handler.WithGroup(name)} }
