package rest

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	maxUploadBytes     = edge.MaxUploadBytes
	bytesType, tarType = "application/octet-stream", "application/x-tar"
)

var binarySchema = &huma.Schema{Type: huma.TypeString, Format: "binary"}

// Content is a body that the handler reads itself.
type Content struct{ request *http.Request }

// Resolve implements huma.Resolver.
func (c *Content) Resolve(ctx huma.Context) []error {
	c.request, _ = humago.Unwrap(ctx)
	return nil
}

type writeFileInput struct {
	FilePath
	Content
	Mode string `query:"mode" pattern:"^[0-7]{3,4}$" patternDescription:"3 or 4 octal digits" doc:"Defaults to that of the file that it replaces, or 644."`
}

type writeTarInput struct {
	FilePath
	Content
}

type readFileInput struct {
	FilePath
	Range   string `header:"Range" doc:"One range of bytes."`
	IfRange string `header:"If-Range" doc:"The ETag that the range is of. A file that has changed since comes whole."`
}

func (s *server) routeTransfers() {
	ranged := s.contentResponses(bytesType, binarySchema)
	ranged["206"] = ranged["200"]
	route(s, huma.Operation{OperationID: "readFile", Method: http.MethodGet, Path: filesRoute, Summary: "Read a file", Responses: ranged}, s.readFile)
	route(s, huma.Operation{
		OperationID: "readTar", Method: http.MethodGet, Path: filesRoute + "/tar", Summary: "Read a folder as a tar", Responses: s.contentResponses(tarType, binarySchema),
	}, func(ctx context.Context, caller controlplane.Caller, in *FilePath) (*huma.StreamResponse, error) {
		return download(ctx, tarType, func(out *edge.Download) error {
			return s.service.Download(ctx, caller, in.Sandbox, controlplane.Download{Place: in.place(), Tar: true, Begin: func(api.File, string) (io.Writer, error) {
				return out, nil
			}})
		}), nil
	})
	route(s, huma.Operation{OperationID: "writeFile", Method: http.MethodPut, Path: filesRoute, Summary: "Replace a file, whole or not at all", MaxBodyBytes: maxUploadBytes},
		func(ctx context.Context, caller controlplane.Caller, in *writeFileInput) (*body[api.File], error) {
			return reply(s.service.Upload(ctx, caller, in.Sandbox, in.upload(ctx, controlplane.Upload{Place: in.place(), Mode: in.Mode})))
		})
	route(s, huma.Operation{OperationID: "writeTar", Method: http.MethodPut, Path: filesRoute + "/tar", Summary: "Unpack a tar into a folder", MaxBodyBytes: maxUploadBytes},
		func(ctx context.Context, caller controlplane.Caller, in *writeTarInput) (*body[api.File], error) {
			return reply(s.service.Upload(ctx, caller, in.Sandbox, in.upload(ctx, controlplane.Upload{Place: in.place(), Tar: true})))
		})
	for path, contentType := range map[string]string{filesRoute: bytesType, filesRoute + "/tar": tarType} {
		s.api.OpenAPI().Paths[path].Put.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{contentType: {Schema: binarySchema}}}
	}
}

func (c Content) upload(ctx context.Context, upload controlplane.Upload) controlplane.Upload {
	upload.Content, upload.Size = edge.SteadyBody(exchangeOf(ctx).w, c.request), c.request.ContentLength
	return upload
}

func download(ctx context.Context, contentType string, run func(*edge.Download) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(huma.Context) {
		out := edge.NewDownload(exchangeOf(ctx).w, contentType)
		if err := out.End(run(out)); err != nil {
			writeProblem(ctx, err)
		}
	}}
}

func (s *server) readFile(ctx context.Context, caller controlplane.Caller, in *readFileInput) (*huma.StreamResponse, error) {
	return download(ctx, bytesType, func(out *edge.Download) error {
		return out.File(in.Range, in.IfRange, func(download controlplane.Download) error {
			download.Place = in.place()
			return s.service.Download(ctx, caller, in.Sandbox, download)
		})
	}), nil
}
