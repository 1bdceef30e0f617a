package hostapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/requestid"
)

const (
	claimPath     = "/v1/claim"
	primePath     = "/v1/prime"
	releasePath   = "/v1/release"
	pausePath     = "/v1/pause"
	inventoryPath = "/v1/inventory"
	capturePath   = "/v1/capture"
	snapshotsPath = "/v1/snapshots"
	dropPath      = "/v1/drop"
	idlePath      = "/v1/idle"
	maxBodyBytes  = 16 << 20
)

// Handler serves slots over HTTP.
func Handler(slots Slots) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST "+claimPath, handle(slots.Claim))
	mux.Handle("POST "+primePath, handle(slots.Prime))
	mux.Handle("POST "+inventoryPath, handle(slots.Inventory))
	mux.Handle("POST "+releasePath, handleOrder(slots.Release))
	mux.Handle("POST "+pausePath, handleOrder(slots.SetPaused))
	mux.Handle("POST "+capturePath, handle(slots.Capture))
	mux.Handle("POST "+snapshotsPath, handle(func(ctx context.Context, _ struct{}) ([]string, error) { return slots.Snapshots(ctx) }))
	mux.Handle("POST "+dropPath, handleOrder(slots.DropSnapshot))
	mux.Handle("POST "+idlePath, handle(slots.Idle))
	mux.Handle("POST "+usagePath, handle(slots.Usage))
	return mux
}

// handleOrder is for a call that has no result.
func handleOrder[In any](serve func(context.Context, In) error) http.HandlerFunc {
	return handle(func(ctx context.Context, in In) (struct{}, error) { return struct{}{}, serve(ctx, in) })
}

func handle[In, Out any](serve func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err == nil {
			err = json.Unmarshal(body, &in)
		}
		if err != nil {
			WriteError(w, api.Problemf(api.CodeInvalidRequest, "read the request: %v", err))
			return
		}
		out, err := serve(r.Context(), in)
		if err != nil {
			WriteError(w, err)
			return
		}
		_ = json.NewEncoder(w).Encode(out)
	}
}

// WriteError answers a call between Yurt's services with err.
func WriteError(w http.ResponseWriter, err error) {
	problem := asProblem(err)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem)
}

func asProblem(err error) *api.Problem {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem
	}
	return api.Problemf(api.CodeUnavailable, "%v", err)
}

// Client is Slots, an Archive or a Gateway, over HTTP.
type Client struct {
	HTTP *http.Client
	URL  string
}

// NewLocalClient calls the driver that listens at socket.
func NewLocalClient(socket string) Client {
	return Client{URL: "http://driver", HTTP: &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 64,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// Claim implements Slots.
func (c Client) Claim(ctx context.Context, claim Claim) (Slot, error) {
	return call[Slot](ctx, c, claimPath, claim)
}

// Prime implements Slots.
func (c Client) Prime(ctx context.Context, prime Prime) (bool, error) {
	return call[bool](ctx, c, primePath, prime)
}

// SetPaused implements Slots.
func (c Client) SetPaused(ctx context.Context, pause Pause) error {
	return order(ctx, c, pausePath, pause)
}

// Capture implements Slots.
func (c Client) Capture(ctx context.Context, capture Capture) (Snapshot, error) {
	return call[Snapshot](ctx, c, capturePath, capture)
}

// Snapshots implements Slots.
func (c Client) Snapshots(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, c, snapshotsPath, struct{}{})
}

// DropSnapshot implements Slots.
func (c Client) DropSnapshot(ctx context.Context, id string) error {
	return order(ctx, c, dropPath, id)
}

// Idle implements Slots and Gateway.
func (c Client) Idle(ctx context.Context, sandboxes []Sandbox) (Idleness, error) {
	return call[Idleness](ctx, c, idlePath, sandboxes)
}

// Release implements Slots.
func (c Client) Release(ctx context.Context, sandbox Sandbox) error {
	return order(ctx, c, releasePath, sandbox)
}

// Inventory implements Slots.
func (c Client) Inventory(ctx context.Context, known uint64) (Inventory, error) {
	return call[Inventory](ctx, c, inventoryPath, known)
}

func order(ctx context.Context, c Client, path string, in any) error {
	_, err := call[struct{}](ctx, c, path, in)
	return err
}

func call[Out any](ctx context.Context, c Client, path string, in any) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	reply, err := post(ctx, c.HTTP, c.URL+path, body)
	if err != nil {
		return out, err
	}
	defer reply.Close()
	if body, err = io.ReadAll(io.LimitReader(reply, maxBodyBytes)); err != nil {
		return out, fmt.Errorf("read the host's reply: %w", err)
	}
	err = json.Unmarshal(body, &out)
	return out, err
}

func post(ctx context.Context, client *http.Client, url string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Every call is repeatable, and this lets net/http retry on a stale connection.
	request.Header["Idempotency-Key"] = nil
	requestid.Of(ctx).Write(request.Header)
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, api.ReadProblem(response)
	}
	return response.Body, nil
}
