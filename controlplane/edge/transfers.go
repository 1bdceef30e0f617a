package edge

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
)

const (
	// MaxUploadBytes is the largest disk.
	MaxUploadBytes = 256 << 30
	// WritePatience closes the connection of a reader that never comes back.
	WritePatience = 15 * time.Minute
	readPatience  = time.Minute
)

// WholeBody bounds a body that is held in memory, in size and in time.
func WholeBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	tooLarge := api.Problemf(api.CodeTooLarge, "the body is over the limit of %d bytes", limit)
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readPatience))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, api.Problemf(api.CodeInvalidRequest, "the body was cut short")
	}
	// Left set, it would cancel a long call.
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// SteadyBody gives up on a sender that falls silent, however long the body is.
func SteadyBody(w http.ResponseWriter, r *http.Request) io.Reader {
	return &steadyReader{http.MaxBytesReader(w, r.Body, MaxUploadBytes), http.NewResponseController(w)}
}

type steadyReader struct {
	body    io.Reader
	control *http.ResponseController
}

func (r *steadyReader) Read(into []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(readPatience))
	n, err := r.body.Read(into)
	if err != nil {
		// Left set, it would cancel the rest of the call.
		_ = r.control.SetReadDeadline(time.Time{})
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = api.Problemf(api.CodeTooLarge, "the body is over the limit of %d bytes", int64(MaxUploadBytes))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = api.Problemf(api.CodeInvalidRequest, "nothing more of the body came for %v, so the upload was given up", readPatience)
	}
	return n, err
}

// Download sends its headers with the first bytes, so that a failure before then can be an ordinary refusal.
type Download struct {
	Header http.Header
	Status int

	w     http.ResponseWriter
	begun bool
}

// NewDownload is for a guest's bytes, which must never be taken for a page of the API's origin.
func NewDownload(w http.ResponseWriter, contentType string) *Download {
	return &Download{w: w, Status: http.StatusOK, Header: http.Header{
		"Content-Type": {contentType}, "Content-Disposition": {"attachment"}, "Content-Security-Policy": {"sandbox"}, "Cache-Control": {"no-store"},
	}}
}

func (d *Download) Write(data []byte) (int, error) {
	if !d.begun {
		d.begun = true
		maps.Copy(d.w.Header(), d.Header)
		d.w.WriteHeader(d.Status)
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(WritePatience))
	return d.w.Write(data)
}

// End returns err if that can still be the answer.
func (d *Download) End(err error) error {
	if err == nil {
		_, _ = d.Write(nil)
	} else if d.begun {
		// Only a broken connection can now say that it is not whole.
		panic(http.ErrAbortHandler)
	}
	return err
}

var errOutdatedRange = errors.New("the range is of another version")

// File sends what the headers Range and If-Range ask for. fetch adds the place, and calls the service.
func (d *Download) File(byteRange, ifRange string, fetch func(controlplane.Download) error) error {
	read := func(offset, length int64, ranged bool) error {
		return fetch(controlplane.Download{Offset: offset, Length: length, Begin: func(file api.File, version string) (io.Writer, error) {
			tag := strconv.Quote(version)
			start, count := agent.Span(offset, length, file.Size)
			switch {
			case ranged && ifRange != "" && ifRange != tag:
				return nil, errOutdatedRange
			case ranged && count == 0 && offset >= 0:
				d.w.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", file.Size))
				return nil, api.Problemf(api.CodeRangeNotSatisfiable, "the range starts at %d, and the file has %d bytes", offset, file.Size)
			case ranged && count > 0:
				d.Status = http.StatusPartialContent
				d.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, start+count-1, file.Size))
			}
			d.Header.Set("Content-Length", strconv.FormatInt(count, 10))
			d.Header.Set("Accept-Ranges", "bytes")
			d.Header.Set("ETag", tag)
			d.Header.Set("Last-Modified", file.ModifiedAt.Format(http.TimeFormat))
			return d, nil
		}})
	}
	if err := read(parseRange(byteRange)); !errors.Is(err, errOutdatedRange) {
		return err
	}
	return read(0, 0, false)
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
