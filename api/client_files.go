package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// filesPath takes more of the query as name, value, name...
func filesPath(sandbox, route string, place Place, more ...string) string {
	query := url.Values{"path": {place.Path}}
	for more = append(more, "user", place.User); len(more) > 0; more = more[2:] {
		if more[1] != "" {
			query.Set(more[0], more[1])
		}
	}
	return sandboxPath(sandbox) + "/files" + route + "?" + query.Encode()
}

// StatFile describes a link itself, and not where it leads.
func (c *Client) StatFile(ctx context.Context, sandbox string, place Place) (File, error) {
	return call[File](ctx, c, http.MethodGet, filesPath(sandbox, "/stat", place), nil)
}

// ListFiles returns one page of a folder, by name.
func (c *Client) ListFiles(ctx context.Context, sandbox string, place Place, cursor string) (Page[File], error) {
	return call[Page[File]](ctx, c, http.MethodGet, filesPath(sandbox, "/list", place, "cursor", cursor, "limit", "1000"), nil)
}

// MakeDirectory makes a folder and its parents.
func (c *Client) MakeDirectory(ctx context.Context, sandbox string, mkdir MakeDirectory) (File, error) {
	return call[File](ctx, c, http.MethodPost, sandboxPath(sandbox)+"/files/mkdir", mkdir)
}

// MoveFile renames a file or a folder.
func (c *Client) MoveFile(ctx context.Context, sandbox string, move MoveFile) (File, error) {
	return call[File](ctx, c, http.MethodPost, sandboxPath(sandbox)+"/files/move", move)
}

// RemoveFile removes a file, a link or a folder, which must be empty unless recursive is set.
func (c *Client) RemoveFile(ctx context.Context, sandbox string, place Place, recursive bool) error {
	return c.remove(ctx, filesPath(sandbox, "", place, "recursive", strconv.FormatBool(recursive)))
}

// ReadFile streams up to length bytes from offset, or with a length of 0 the rest. A
// stream that is cut short ends in an error.
func (c *Client) ReadFile(ctx context.Context, sandbox string, place Place, offset, length int64) (io.ReadCloser, error) {
	header := http.Header{}
	if length > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	} else if offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	return c.download(ctx, &request{method: http.MethodGet, path: filesPath(sandbox, "", place), header: header})
}

// FilePart is some of a file's bytes, with where they start and the size of the whole.
type FilePart struct {
	Data         []byte
	Offset, Size int64
}

// ReadFilePart reads up to length bytes into memory. A negative offset counts from the file's end.
func (c *Client) ReadFilePart(ctx context.Context, sandbox string, place Place, offset, length int64) (part FilePart, err error) {
	span := fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)
	if offset < 0 {
		span = fmt.Sprint("bytes=", offset)
	}
	r := &request{method: http.MethodGet, path: filesPath(sandbox, "", place), header: http.Header{"Range": {span}}}
	err = c.retry(ctx, func(func()) error {
		response, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusPartialContent {
			if _, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &part.Offset, new(int64), &part.Size); err != nil {
				return final{fmt.Errorf("read the answer's Content-Range: %w", err)}
			}
		}
		part.Data, err = io.ReadAll(io.LimitReader(response.Body, length))
		part.Size = max(part.Size, int64(len(part.Data)))
		return err
	})
	if offset == 0 && CodeOf(err) == CodeRangeNotSatisfiable {
		// An empty file has no range.
		return FilePart{}, nil
	}
	return part, err
}

// ReadTar streams what is in a folder. The guest chooses the names, so unpack it with care.
func (c *Client) ReadTar(ctx context.Context, sandbox string, place Place) (io.ReadCloser, error) {
	return c.download(ctx, &request{method: http.MethodGet, path: filesPath(sandbox, "/tar", place), header: http.Header{}})
}

func (c *Client) download(ctx context.Context, r *request) (body io.ReadCloser, err error) {
	err = c.retry(ctx, func(func()) error {
		response, err := c.send(ctx, r)
		if err == nil {
			body = response.Body
		}
		return err
	})
	return body, err
}

// WriteFile replaces a file whole or not at all, and makes its parents. mode is octal,
// or "" for the old file's or 644. Content that can seek is sent again after an outage.
func (c *Client) WriteFile(ctx context.Context, sandbox string, place Place, mode string, content io.Reader) (File, error) {
	return c.upload(ctx, filesPath(sandbox, "", place, "mode", mode), content)
}

// WriteTar unpacks into a folder. The tar's owners are kept, unless place has a User.
func (c *Client) WriteTar(ctx context.Context, sandbox string, place Place, content io.Reader) (File, error) {
	return c.upload(ctx, filesPath(sandbox, "/tar", place), content)
}

func (c *Client) upload(ctx context.Context, path string, content io.Reader) (File, error) {
	r := &request{method: http.MethodPut, path: path, header: http.Header{"Content-Type": {"application/octet-stream"}}}
	once := *c
	r.stream, once.Patience = func() (io.Reader, int64) { return content, -1 }, -1
	if whole, ok := content.(interface {
		io.ReaderAt
		io.Seeker
	}); ok {
		start, startErr := whole.Seek(0, io.SeekCurrent)
		// A pipe cannot seek, and the kernel's own files claim to be empty.
		if end, err := whole.Seek(0, io.SeekEnd); startErr == nil && err == nil && end > start {
			r.stream, once.Patience = func() (io.Reader, int64) { return io.NewSectionReader(whole, start, end-start), end - start }, c.Patience
		}
	}
	return exchange[File](ctx, &once, r)
}

// WatchFiles calls started once every later change will be seen, and then changed for
// each, until that returns an error, ctx ends or the folder is removed.
func (c *Client) WatchFiles(ctx context.Context, sandbox string, place Place, recursive bool, started func(), changed func(Change) error) error {
	r := &request{method: http.MethodGet, path: filesPath(sandbox, "/watch", place, "recursive", strconv.FormatBool(recursive)), header: http.Header{}}
	watching := false
	return c.readStream(ctx, r, func(_, event string, data []byte, progress func()) (err error) {
		var change Change
		switch progress(); {
		case event == EventStart && !watching:
			watching = true
			started()
		case event == EventStart:
			err = changed(Change{Type: "gap", Path: place.Path})
		case event == EventChange && json.Unmarshal(data, &change) == nil:
			err = changed(change)
		case event == EventError:
			return with(data, func(problem *Problem) error { return problem })
		}
		if err != nil {
			return final{err}
		}
		return nil
	})
}
