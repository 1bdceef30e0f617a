package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
)

const (
	// maxUploadBytes is the largest disk.
	maxUploadBytes     = 256 << 30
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
		return download(ctx, tarType, func(out *downloadWriter) error {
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
	w := exchangeOf(ctx).w
	upload.Content, upload.Size = &steadyReader{http.MaxBytesReader(w, c.request.Body, maxUploadBytes), http.NewResponseController(w)}, c.request.ContentLength
	return upload
}

// steadyReader gives up on a sender that falls silent, however long the body is.
type steadyReader struct {
	body    io.Reader
	control *http.ResponseController
}

func (r *steadyReader) Read(into []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(bodyTimeout))
	n, err := r.body.Read(into)
	if err != nil {
		// Left set, it would cancel the rest of the call.
		_ = r.control.SetReadDeadline(time.Time{})
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = api.Problemf(api.CodeTooLarge, "the body is over the limit of %d bytes", int64(maxUploadBytes))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = api.Problemf(api.CodeInvalidRequest, "nothing more of the body came for %v, so the upload was given up", bodyTimeout)
	}
	return n, err
}

// downloadWriter sends its headers with the first bytes, so that a failure before then is a problem document.
type downloadWriter struct {
	w      http.ResponseWriter
	header http.Header
	status int
	begun  bool
}

func (d *downloadWriter) Write(data []byte) (int, error) {
	if !d.begun {
		d.begun = true
		maps.Copy(d.w.Header(), d.header)
		d.w.WriteHeader(d.status)
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(abandonAfter))
	return d.w.Write(data)
}

func download(ctx context.Context, contentType string, run func(*downloadWriter) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(huma.Context) {
		// A guest's bytes must never be taken for a page of the API's origin.
		out := &downloadWriter{w: exchangeOf(ctx).w, status: http.StatusOK, header: http.Header{
			"Content-Type": {contentType}, "Content-Disposition": {"attachment"}, "Content-Security-Policy": {"sandbox"}, "Cache-Control": {"no-store"},
		}}
		switch err := run(out); {
		case err == nil:
			_, _ = out.Write(nil)
		case out.begun:
			// Only a broken connection can now say that it is not whole.
			panic(http.ErrAbortHandler)
		default:
			writeProblem(ctx, err)
		}
	}}
}

var rangePattern = regexp.MustCompile(`^bytes=(\d{0,18})-(\d{0,18})$`)

// parseRange reports false for a header that is not one range, which is then ignored.
func parseRange(header string) (offset, length int64, ok bool) {
	match := rangePattern.FindStringSubmatch(header)
	if match == nil {
		return 0, 0, false
	}
	first, _ := strconv.ParseInt(match[1], 10, 64)
	last, _ := strconv.ParseInt(match[2], 10, 64)
	switch {
	case match[1] == "":
		return -last, 0, last > 0
	case match[2] == "":
		return first, 0, true
	case last < first:
		return 0, 0, false
	default:
		return first, last - first + 1, true
	}
}

var errOutdatedRange = errors.New("the range is of another version")

func (s *server) readFile(ctx context.Context, caller controlplane.Caller, in *readFileInput) (*huma.StreamResponse, error) {
	return download(ctx, bytesType, func(out *downloadWriter) error {
		read := func(offset, length int64, ranged bool) error {
			begin := func(file api.File, version string) (io.Writer, error) {
				tag := strconv.Quote(version)
				start, count := agent.Span(offset, length, file.Size)
				switch {
				case ranged && in.IfRange != "" && in.IfRange != tag:
					return nil, errOutdatedRange
				case ranged && count == 0 && offset >= 0:
					out.w.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", file.Size))
					return nil, api.Problemf(api.CodeRangeNotSatisfiable, "the range starts at %d, and the file has %d bytes", offset, file.Size)
				case ranged && count > 0:
					out.status = http.StatusPartialContent
					out.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, start+count-1, file.Size))
				}
				out.header.Set("Content-Length", strconv.FormatInt(count, 10))
				out.header.Set("Accept-Ranges", "bytes")
				out.header.Set("ETag", tag)
				out.header.Set("Last-Modified", file.ModifiedAt.Format(http.TimeFormat))
				return out, nil
			}
			return s.service.Download(ctx, caller, in.Sandbox, controlplane.Download{Place: in.place(), Offset: offset, Length: length, Begin: begin})
		}
		if err := read(parseRange(in.Range)); !errors.Is(err, errOutdatedRange) {
			return err
		}
		return read(0, 0, false)
	}), nil
}
