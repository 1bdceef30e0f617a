package slot

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/yurt-sandbox/yurt/driver/machine"
)

const maxWarmReplyBytes = 4 << 10

// warmServer has a template's server do its slow start before the base snapshot is taken.
func warmServer(ctx context.Context, vm *machine.Machine, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	port, _ := strconv.Atoi(request.URL.Port())
	transport := http.Transport{
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxWarmReplyBytes,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return vm.Connect(ctx, port) },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("warm the template's server: %w", err)
	}
	defer response.Body.Close()
	if said, _ := io.ReadAll(io.LimitReader(response.Body, maxWarmReplyBytes)); response.StatusCode != http.StatusOK {
		return fmt.Errorf("warm the template's server: it answered %d, %q", response.StatusCode, said)
	}
	return nil
}
