package fleet

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

// HostAt calls the service of a host that no directory has to find.
func HostAt(name, address string, identity mtls.Dir) hostapi.Client {
	return hostapi.Client{URL: "https://" + mtls.Host.Name(name), HTTP: &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 8,
		DialTLSContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			config, err := identity.Client(mtls.Host, name)
			if err != nil {
				return nil, err
			}
			return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config}).DialContext(ctx, network, address)
		},
	}}}
}

type directDirectory struct {
	host hostapi.Lister
	log  *slog.Logger
}

// Direct follows the one host of direct mode, by asking it.
func Direct(host hostapi.Lister, log *slog.Logger) Directory { return directDirectory{host, log} }

func (d directDirectory) Watch(ctx context.Context, service string, set func([]hostapi.Listing), failed func()) {
	var last hostapi.Listings
	tell := func(health hostapi.Health) {
		listings := slices.Clone(last.ByService[service])
		for i := range listings {
			listings[i].Health = health
		}
		set(listings)
	}
	for known, failing := uint64(0), false; ; {
		query, cancel := context.WithTimeout(ctx, queryWait)
		listings, err := d.host.Listings(query, known)
		if cancel(); ctx.Err() != nil {
			return
		}
		switch {
		case err == nil:
			// Templates can change under the same version.
			last = listings
			tell(hostapi.Well)
		case last.ByService == nil:
			failed()
		case !failing:
			d.log.Warn("cannot watch the host; retrying", "service", service, "error", err)
			tell(hostapi.Sick)
		}
		if known, failing = listings.Version, err != nil; failing {
			beacon.Sleep(ctx, 100*time.Millisecond)
		}
	}
}
