package envd

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

const (
	bytesType = "application/octet-stream"
	// minGzipBytes is about a packet.
	minGzipBytes = 1400
)

// inertTypes are those that a page can show from a signed URL, and that can run nothing.
var inertTypes = map[string]string{
	".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp", ".avif": "image/avif",
	".mp4": "video/mp4", ".webm": "video/webm", ".mp3": "audio/mpeg", ".wav": "audio/wav", ".txt": "text/plain; charset=utf-8",
}

// queryPath refuses a repeated parameter, since a signature might vouch for its other value.
func (c call) queryPath() (string, error) {
	query := c.URL.Query()
	for name, values := range query {
		if !slices.Contains([]string{"path", "username", "signature", "signature_expiration"}, name) {
			return "", invalid("Yurt does not support the query parameter %.200s", name)
		} else if len(values) > 1 {
			return "", invalid("the query parameter %s is given more than once", name)
		}
	}
	return query.Get("path"), edge.CheckQuery(c.Request)
}

var errHeadOnly = errors.New("only the headers were asked for")

func (s *server) download(ctx context.Context, c call) error {
	name, err := c.queryPath()
	if err != nil {
		return err
	}
	out := edge.NewDownload(c.w, bytesType)
	var zipper *gzip.Writer
	err = out.File(c.Header.Get("Range"), c.Header.Get("If-Range"), func(download controlplane.Download) error {
		begin := download.Begin
		download.Place, download.Begin = c.place(name), func(file api.File, version string) (io.Writer, error) {
			if _, err := begin(file, version); err != nil {
				return nil, err
			}
			nameDownload(out.Header, file.Name)
			out.Header.Set("Vary", "Accept-Encoding")
			switch {
			case c.Method == http.MethodHead:
				return nil, errHeadOnly
			case out.Status != http.StatusOK || file.Size < minGzipBytes || !acceptsGzip(c.Header.Get("Accept-Encoding")):
				return out, nil
			}
			out.Header.Del("Content-Length")
			out.Header.Set("Content-Encoding", "gzip")
			out.Header.Set("ETag", "W/"+out.Header.Get("ETag"))
			zipper, _ = gzip.NewWriterLevel(out, gzip.BestSpeed)
			return zipper, nil
		}
		return s.service.Download(ctx, c.caller, c.sandbox, download)
	})
	if errors.Is(err, errHeadOnly) {
		err = nil
	} else if err == nil && zipper != nil {
		err = zipper.Close()
	}
	return out.End(err)
}

func nameDownload(header http.Header, name string) {
	disposition := "attachment"
	if contentType, inert := inertTypes[strings.ToLower(path.Ext(name))]; inert {
		disposition = "inline"
		header.Set("Content-Type", contentType)
	}
	const maxNameBytes = 255
	header.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": name[:min(len(name), maxNameBytes)]}))
}

func acceptsGzip(header string) bool {
	for choice := range strings.SplitSeq(header, ",") {
		if coding, parameters, _ := mime.ParseMediaType(choice); coding == "gzip" {
			weight, err := strconv.ParseFloat(parameters["q"], 64)
			return err != nil || weight > 0
		}
	}
	return false
}
