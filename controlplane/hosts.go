package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// Hosts describes every host that the record has.
func (s *Service) Hosts(ctx context.Context) ([]api.Host, error) {
	uses, err := s.store.HostUses(ctx)
	hosts := []api.Host{}
	for _, use := range uses {
		host, _ := s.fleet.Host(use.Name)
		hosts = append(hosts, api.Host{
			Name: use.Name, State: stateOfHost(host), Hypervisor: host.Hypervisor, Class: host.Class, MemoryMB: host.MemoryMB,
			Sandboxes: use.Sandboxes, Failed: use.Failed, HeardAt: use.HeardAt.UTC(), LeaseUntil: use.LeaseUntil.UTC(),
		})
	}
	return hosts, err
}

func stateOfHost(host fleet.Host) api.HostState {
	switch {
	case host.Lost:
		return api.HostLost
	case !host.Healthy || host.Silent:
		return api.HostUnwell
	case host.Draining:
		return api.HostDraining
	default:
		return api.HostReady
	}
}

// hostFailure names the kind of cause. Its text goes to the log alone, since it has
// the cluster's addresses and paths.
func hostFailure(host string, err error, advice string) error {
	cause := "is not answering"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || strings.Contains(err.Error(), "remote error: tls") {
		cause = "and the control plane do not accept each other's certificates"
	} else if api.CodeOf(err) != "" {
		cause = "answers, but its driver is down or has failed"
	}
	return api.Problemf(api.CodeUnavailable, "host %s %s; %s", host, cause, advice)
}

// hostPatience covers a restart of a host's service or driver.
const hostPatience = 20 * time.Second

// persist repeats a call, with a limit on each try, for as long as the host may only
// be restarting. It returns the host's own refusals as they are.
func (s *Service) persist(ctx context.Context, host string, limit time.Duration, advice string, try func(context.Context) error) error {
	for failing := (time.Time{}); ; {
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, limit)
		err := try(call)
		cancel()
		if code := api.CodeOf(err); err == nil || code != "" && code != api.CodeUnavailable {
			return err
		}
		if failing.IsZero() {
			failing = time.Now()
		}
		if known, _ := s.fleet.Host(host); known.Lost || time.Since(began) >= limit || time.Since(failing) > hostPatience || !beacon.Sleep(ctx, 100*time.Millisecond) {
			s.log.WarnContext(ctx, "a call to a host failed", "host", host, "error", err)
			return hostFailure(host, err, advice)
		}
	}
}

// release frees a slot that the record has given up. If the host is out of reach, the
// next comparison with it does so.
func (s *Service) release(host string, sandbox hostapi.Sandbox) {
	ctx, cancel := context.WithTimeout(s.life, hostTimeout)
	defer cancel()
	_ = s.fleet.Slots(host).Release(ctx, sandbox)
	_ = s.store.Nudge(ctx)
}

func (s *Service) allOfClass(class string) bool {
	roster := s.fleet.Roster()
	return len(roster.Hosts) == 0 || class != "" && roster.Class == class
}

func vmEnded(err error) bool {
	return api.CodeOf(err) == api.CodeSandboxNotRunning || api.CodeOf(err) == api.CodeSandboxParked
}
