package envd

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	maxParts        = 10_000
	maxSkippedBytes = 1 << 20
	// maxAnswerBytes bounds the list of what was written, whose paths come from the guest.
	maxAnswerBytes = 16 << 20
	// smallFileBytes are read ahead, since a file of a known small size takes one call to the guest and not two.
	smallFileBytes = 256 << 10
	// lingerLimit is how long the rest of a refused body is taken for.
	lingerLimit = 30 * time.Second
)

type writtenFile struct {
	Name     string       `json:"name"`
	Path     string       `json:"path"`
	Type     string       `json:"type"`
	Metadata agent.Labels `json:"metadata,omitempty"`
}

// uploader is one POST of files.
type uploader struct {
	call
	service *controlplane.Service
	// path, if it is set, is the only one that may be written.
	path    string
	labels  agent.Labels
	written []writtenFile
}

func (s *server) upload(ctx context.Context, c call) error {
	u := &uploader{call: c, service: s.service}
	err := u.receive(ctx)
	if err == nil {
		edge.WriteJSON(c.w, http.StatusOK, "application/json", u.written)
	} else {
		c.discardBody(ctx)
	}
	return err
}

// discardBody comes before a refusal. Many clients read no answer until they have sent
// everything, and would see only a reset.
func (c call) discardBody(ctx context.Context) {
	if ctx.Err() == nil && c.Header.Get("Expect") == "" {
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(lingerLimit))
		_, _ = io.Copy(io.Discard, c.Body)
	}
}

func (u *uploader) receive(ctx context.Context) (err error) {
	if u.path, err = u.queryPath(); err != nil {
		return err
	}
	if u.labels, err = readLabels(u.Header); err != nil {
		return err
	}
	body, size := edge.SteadyBody(u.w, u.Request), u.ContentLength
	switch coding := strings.ToLower(u.Header.Get("Content-Encoding")); coding {
	case "", "identity":
	case "gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return malformed("gzip", err)
		}
		body, size = gzipBody{unzipped}, -1
	default:
		return invalid("Yurt does not support the Content-Encoding %.64q; send gzip or none", coding)
	}
	switch contentType, parameters, _ := mime.ParseMediaType(u.Header.Get("Content-Type")); contentType {
	case "multipart/form-data":
		return u.writeParts(ctx, body, parameters["boundary"])
	case bytesType, "":
		return u.write(ctx, u.path, body, size)
	default:
		return invalid("the Content-Type is %.64q, and must be multipart/form-data or %s", contentType, bytesType)
	}
}

func (u *uploader) writeParts(ctx context.Context, body io.Reader, boundary string) error {
	// What is skipped has a bound of its own, since no disk bounds it and gzip makes it cheap to send.
	form := &io.LimitedReader{R: body, N: maxSkippedBytes}
	parts := multipart.NewReader(form, boundary)
	content, answerBytes := bufio.NewReaderSize(nil, smallFileBytes), 0
	for count := 0; ; count++ {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF && len(u.written) > 0: // A wrapped one is a body that was cut short.
			return nil
		case err == io.EOF:
			return invalid(`the form has no field named "file"`)
		case err != nil && form.N == 0:
			return api.Problemf(api.CodeTooLarge, "what comes before a file in the form is over the limit of %d bytes", maxSkippedBytes)
		case err != nil:
			return malformed("a multipart form", err)
		case count == maxParts || answerBytes > maxAnswerBytes:
			return api.Problemf(api.CodeTooLarge, "the form is over the limit of %d parts, or of %d bytes of paths and metadata; the first %d files were written", maxParts, maxAnswerBytes, len(u.written))
		case part.FormName() != "file":
			continue
		case u.path != "" && len(u.written) > 0:
			return invalid("the form has a second file, but the query names one path; only the first was written")
		}
		form.N = edge.MaxUploadBytes
		content.Reset(part)
		size := int64(-1)
		if start, err := content.Peek(smallFileBytes); errors.Is(err, io.EOF) {
			size = int64(len(start))
		} else if err != nil {
			return malformed("a multipart form", err)
		}
		if err := u.write(ctx, cmp.Or(u.path, pathOf(part)), content, size); err != nil {
			return err
		}
		form.N = maxSkippedBytes
		answerBytes += len(u.written[len(u.written)-1].Path) + u.labels.Size()
	}
}

// formEscapes undoes what browsers, Node and httpx all do to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

// pathOf is Part.FileName with its folders.
func pathOf(part *multipart.Part) string {
	_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	return formEscapes.Replace(parameters["filename"])
}

func (u *uploader) write(ctx context.Context, name string, content io.Reader, size int64) error {
	if name == "" {
		return invalid("give the file's path as the query parameter path, or as its filename in a form")
	}
	file, err := u.service.Upload(ctx, u.caller, u.sandbox, controlplane.Upload{Place: u.place(name), Content: content, Size: size, Labels: u.labels})
	if err == nil {
		u.written = append(u.written, writtenFile{file.Name, file.Path, "file", u.labels})
	}
	return err
}

// gzipBody names the cause when its bytes are damaged.
type gzipBody struct{ io.Reader }

func (b gzipBody) Read(into []byte) (int, error) {
	n, err := b.Reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = malformed("gzip", err)
	}
	return n, err
}

func malformed(format string, err error) error {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem
	}
	return invalid("the body is not %s, or was cut short: %.200v", format, err)
}
