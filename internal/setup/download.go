package setup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	stallTimeout = 30 * time.Second
	maxDownload  = 1 << 30 // the checksum comes too late to stop an endless body filling the disk
)

var errSilent = errors.New("the server did not respond in time")

// download copies source to dst and returns its SHA-256 in hex. The server has
// patience to answer; after that it may be slow, so long as it does not stall.
func download(ctx context.Context, dst io.Writer, source string, patience time.Duration) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return "", err
	}
	req.Close = true
	req.Header.Set("Accept-Encoding", "identity") // the checksum is of the compressed bytes
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // the caller names the URL, and a redirect's is long
		}
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answered %s", resp.Status)
	}

	watchdog.Reset(stallTimeout)
	hash := sha256.New()
	body := http.MaxBytesReader(nil, resp.Body, maxDownload)
	if _, err := io.Copy(io.MultiWriter(dst, hash, keepAlive{watchdog}), body); err != nil {
		return "", fmt.Errorf("download: %w", err)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// keepAlive puts off its watchdog with every write.
type keepAlive struct{ watchdog *time.Timer }

func (k keepAlive) Write(p []byte) (int, error) {
	k.watchdog.Reset(stallTimeout)
	return len(p), nil
}
