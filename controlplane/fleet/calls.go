package fleet

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const dialTimeout = 10 * time.Second

// Slots calls a host's service.
func (f *Fleet) Slots(host string) hostapi.Slots { return f.service(mtls.Host, host) }

// Archive calls a host's service about its store.
func (f *Fleet) Archive(host string) hostapi.Archive { return f.service(mtls.Host, host) }

// Gateway calls a host's gateway about egress.
func (f *Fleet) Gateway(host string) hostapi.Gateway { return f.service(mtls.Gateway, host) }

// HostWatcher waits for a host's service to change.
func (f *Fleet) HostWatcher(host string) hostapi.Watcher { return f.service(mtls.Host, host) }

// GatewayWatcher waits for a host's gateway to change.
func (f *Fleet) GatewayWatcher(host string) hostapi.Watcher { return f.service(mtls.Gateway, host) }

func (f *Fleet) service(role mtls.Role, host string) hostapi.Client {
	return hostapi.Client{HTTP: f.client(role, host), URL: "https://" + role.Name(host)}
}

// Agent calls a sandbox's guest, through its host's gateway.
func (f *Fleet) Agent(host string, sandbox hostapi.Sandbox) agent.Client {
	return agent.Client{Transport: hostapi.Relay{HTTP: f.client(mtls.Gateway, host), URL: "https://" + mtls.Gateway.Name(host), Sandbox: sandbox}}
}

// Prober calls a host's service or its gateway to learn whether it is there, and so also one that is lost.
func (f *Fleet) Prober(role mtls.Role, host string) hostapi.Client {
	return hostapi.Client{HTTP: f.clientOf(callee{role, host, true}), URL: "https://" + role.Name(host)}
}

type callee struct {
	role  mtls.Role
	host  string
	probe bool
}

func (f *Fleet) client(role mtls.Role, host string) *http.Client {
	return f.clientOf(callee{role: role, host: host})
}

// clientOf speaks HTTP/1.1, so that one stalled stream shares no window with others.
func (f *Fleet) clientOf(to callee) *http.Client {
	client, ok := f.clients.Load(to)
	if !ok {
		client, _ = f.clients.LoadOrStore(to, &http.Client{Transport: &http.Transport{
			DialTLSContext:      func(ctx context.Context, _, _ string) (net.Conn, error) { return f.dial(ctx, to) },
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     5 * time.Minute,
			DisableCompression:  true,
		}})
	}
	return client.(*http.Client)
}

// dial trusts the directory for the address only: the certificate must name the host.
func (f *Fleet) dial(ctx context.Context, to callee) (*tls.Conn, error) {
	host, known := f.Host(to.host)
	if !known {
		return nil, fmt.Errorf("host %q has not joined the cluster", to.host)
	}
	config, err := f.identity.Client(to.role, to.host)
	if err != nil {
		return nil, err
	}
	address := host.address
	if to.role == mtls.Gateway {
		address = host.gateway
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var raw net.Conn
	if to.probe {
		raw, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	} else {
		raw, err = f.lines.dial(ctx, to.host, address)
	}
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}
