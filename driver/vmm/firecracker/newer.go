package firecracker

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/go-openapi/runtime"
	"github.com/go-openapi/strfmt"

	"github.com/yurt-sandbox/yurt/driver/vmm"
)

// The calls in this file are newer than the SDK.

type object = map[string]any

func (v *vm) addEntropy(ctx context.Context) error {
	return v.put(ctx, "/entropy", object{"rate_limiter": models.RateLimiter{Bandwidth: perSecond(1 << 20)}})
}

func (v *vm) limitSerial(ctx context.Context) error {
	return v.put(ctx, "/serial", object{"rate_limiter": perSecond(32 << 10)})
}

func (v *vm) loadSnapshot(ctx context.Context) error {
	return v.put(ctx, "/snapshot/load", object{
		"snapshot_path":     "/" + vmm.StateFile,
		"mem_backend":       object{"backend_type": "File", "backend_path": "/" + vmm.MemoryFile},
		"resume_vm":         true,
		"track_dirty_pages": true,
	})
}

func (v *vm) put(ctx context.Context, path string, body object) error {
	_, err := v.transport.Submit(&runtime.ClientOperation{
		Context:            ctx,
		Method:             http.MethodPut,
		PathPattern:        path,
		ConsumesMediaTypes: []string{runtime.JSONMime},
		ProducesMediaTypes: []string{runtime.JSONMime},
		Params: runtime.ClientRequestWriterFunc(func(request runtime.ClientRequest, _ strfmt.Registry) error {
			return request.SetBodyParam(body)
		}),
		Reader: runtime.ClientResponseReaderFunc(func(response runtime.ClientResponse, _ runtime.Consumer) (any, error) {
			if response.Code() == http.StatusNoContent {
				return struct{}{}, nil
			}
			fault, _ := io.ReadAll(io.LimitReader(response.Body(), 4096))
			return nil, fmt.Errorf("PUT %s: Firecracker answered %d: %s", path, response.Code(), fault)
		}),
	})
	return err
}
