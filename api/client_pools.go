package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// PoolStats tells how a pool served the creates of the last window, on one host or with "" on
// all. A window of 0 is an hour.
func (c *Client) PoolStats(ctx context.Context, pool string, window time.Duration, host string) (PoolStats, error) {
	parameters := map[string]string{"host": host}
	if window != 0 {
		parameters["window_seconds"] = strconv.Itoa(int(window.Seconds()))
	}
	return call[PoolStats](ctx, c, http.MethodGet, withQuery("/pools/"+url.PathEscape(pool)+"/stats", parameters), nil)
}
