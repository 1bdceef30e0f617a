package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

// AttachFrom is Attach from an offset, which counts the bytes of both streams, lost ones included.
func (c *Client) AttachFrom(ctx context.Context, sandbox, id string, offset uint64, watcher Watcher) (Command, error) {
	header := http.Header{}
	header.Set("Last-Event-ID", strconv.FormatUint(offset, 10))
	return c.follow(ctx, &request{method: http.MethodGet, path: commandPath(sandbox, id) + "/events", header: header}, watcher)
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
