package mcp

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
)

// inProcess is a transport that calls a handler with no socket between, and streams its answer.
type inProcess struct {
	handler http.Handler
	log     *slog.Logger
}

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, hangUp := context.WithCancel(r.Context())
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	w := &pipedAnswer{header: http.Header{}, body: writer, begun: make(chan struct{})}
	incoming := r.Clone(ctx)
	if incoming.Body == nil {
		incoming.Body = http.NoBody
	}
	go func() {
		defer incoming.Body.Close()
		defer func() {
			if cause := recover(); cause != nil {
				if cause != http.ErrAbortHandler { //nolint:errorlint // It is a panic's value, and never wrapped.
					p.log.ErrorContext(ctx, "a handler panicked", "path", r.URL.Path, "cause", cause, "stack", string(debug.Stack()))
				}
				w.WriteHeader(http.StatusInternalServerError)
				writer.CloseWithError(io.ErrUnexpectedEOF)
			}
		}()
		p.handler.ServeHTTP(w, incoming)
		w.WriteHeader(http.StatusOK)
		writer.Close()
	}()
	select {
	case <-w.begun:
		return &http.Response{StatusCode: w.status, Status: fmt.Sprint(w.status, " ", http.StatusText(w.status)), Header: w.sent, Body: pipedBody{reader, hangUp}, ContentLength: -1, Request: r}, nil
	case <-ctx.Done():
		hangUp()
		return nil, ctx.Err()
	}
}

type pipedAnswer struct {
	header, sent http.Header
	status       int
	body         io.Writer
	begin        sync.Once
	begun        chan struct{}
}

func (a *pipedAnswer) Header() http.Header { return a.header }

func (a *pipedAnswer) WriteHeader(status int) {
	a.begin.Do(func() {
		a.status, a.sent = status, a.header.Clone()
		close(a.begun)
	})
}

func (a *pipedAnswer) Write(data []byte) (int, error) {
	if a.Flush(); len(data) == 0 {
		return 0, nil
	}
	return a.body.Write(data)
}

func (a *pipedAnswer) Flush() { a.WriteHeader(http.StatusOK) }

// pipedBody ends its request when it is closed, as hanging up does.
type pipedBody struct {
	io.Reader
	hangUp context.CancelFunc
}

func (b pipedBody) Close() error {
	b.hangUp()
	return nil
}
