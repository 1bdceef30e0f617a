package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const (
	// DefaultLease is how long a host that is cut off goes on carrying its guests' traffic.
	DefaultLease = 2 * time.Minute
	// DefaultHostSilence is how long a host may go unheard before its sandboxes have failed.
	DefaultHostSilence = 20 * time.Second
	// ShortestSilence bounds both from below, so that each outlasts a few renewals.
	ShortestSilence = 15 * time.Second

	renewEvery   = 3 * time.Second
	probeTimeout = 8 * time.Second
	// A host gets no new sandbox once its gateway has left a replica waiting for silentAfter.
	silentAfter = 3 * time.Second
)

// landlord renews hosts' leases, and notices their loss. Every replica runs one, and renews
// those that no other has. So neither waits for an election, and one replica that is cut off loses no host.
type landlord struct {
	*Service
	revision *store.HostsRevision

	mu sync.Mutex
	// waiting has when each host was first asked, of those whose gateways have not answered since.
	waiting map[string]time.Time
	asking  map[string]bool
	answers map[string]store.Tenancy
}

func (s *Service) newLandlord() *landlord {
	return &landlord{Service: s, waiting: map[string]time.Time{}, asking: map[string]bool{}, answers: map[string]store.Tenancy{}}
}

func (l *landlord) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := errors.Join(l.noteAnswers(ctx), l.shareRoster(ctx))
	due, dueErr := l.store.Unrenewed(ctx, renewEvery)
	silent, overdue := l.ask(due)
	l.fleet.SetSilent(silent)
	for _, host := range overdue {
		err = errors.Join(err, l.lose(ctx, host))
	}
	return errors.Join(err, dueErr)
}

func (l *landlord) noteAnswers(ctx context.Context) error {
	l.mu.Lock()
	var answers []store.Tenancy
	for host, answer := range l.answers {
		answers = append(answers, answer)
		delete(l.answers, host)
	}
	if l.mu.Unlock(); len(answers) == 0 {
		return nil
	}
	_, err := l.store.NoteAnswers(ctx, answers, l.lease)
	return err
}

// shareRoster tells the record what the directory has said, and the fleet what the record has.
func (l *landlord) shareRoster(ctx context.Context) (err error) {
	if roster := l.fleet.Roster(); len(roster.Unrecorded) > 0 {
		err = l.store.RecordHosts(ctx, roster.Unrecorded)
	}
	revision, readErr := l.store.HostsRevision(ctx)
	if readErr != nil || l.revision != nil && revision == *l.revision {
		return errors.Join(err, readErr)
	}
	listings, lost, readErr := l.store.Hosts(ctx)
	if readErr == nil {
		l.revision = &revision
		l.fleet.SetRecorded(listings, lost)
	}
	return errors.Join(err, readErr)
}

// ask calls each host that is due. A host is overdue only once this replica has itself tried
// it for a while, so no outage of the database or of every replica is held against it.
func (l *landlord) ask(due []store.Tenancy) (silent map[string]bool, overdue []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	silent, waiting := map[string]bool{}, map[string]time.Time{}
	for _, tenancy := range due {
		host := tenancy.Host
		if l.answers[host].Instant.Process != "" {
			continue
		}
		since, waited := l.waiting[host]
		if !waited {
			since = time.Now()
		}
		if waiting[host] = since; time.Since(since) > silentAfter {
			silent[host] = true
		}
		if time.Since(since) > l.hostSilence-2*renewEvery {
			overdue = append(overdue, host)
		}
		if !l.asking[host] {
			l.asking[host] = true
			go l.probe(tenancy)
		}
	}
	l.waiting = waiting
	return silent, overdue
}

func (l *landlord) probe(tenancy store.Tenancy) {
	ctx, cancel := context.WithTimeout(l.life, probeTimeout)
	defer cancel()
	note := func(answer store.Tenancy) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.answers[answer.Host] = answer; answer.Instant.Process != "" {
			delete(l.waiting, answer.Host)
		}
	}
	answer, _, err := l.renew(ctx, tenancy)
	if err == nil {
		note(answer)
	} else if !tenancy.Lost && (answered(err) || l.serviceAnswers(tenancy.Host)) {
		// Only its gateway is out, which is no loss of a sandbox.
		note(store.Tenancy{Host: tenancy.Host})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.asking, tenancy.Host)
}

func (l *landlord) serviceAnswers(host string) bool {
	ctx, cancel := context.WithTimeout(l.life, renewEvery)
	defer cancel()
	return answered(l.fleet.Prober(mtls.Host, host).Ping(ctx))
}

// answered counts a quarrel over certificates, which would otherwise fail a whole fleet's sandboxes at once.
func answered(err error) bool {
	_, expired := errors.AsType[x509.CertificateInvalidError](err)
	_, foreign := errors.AsType[x509.UnknownAuthorityError](err)
	return err == nil || api.CodeOf(err) != "" || expired || foreign || strings.Contains(err.Error(), "remote error: tls")
}

// renew sends a gateway the lease that the record allows. That of a lost host is ended
// instead, so that none of its failed sandboxes has a network once it counts as found.
func (s *Service) renew(ctx context.Context, tenancy store.Tenancy) (answer store.Tenancy, held bool, _ error) {
	lease, err := s.fleet.Prober(mtls.Gateway, tenancy.Host).Renew(ctx, hostapi.Renewal{From: tenancy.Instant, For: s.lease, End: tenancy.Lost})
	tenancy.Instant = lease.Now
	return tenancy, lease.Held, err
}

// leaseNow is for a gateway that has just started or returned, and has a policy waiting for it.
func (s *Service) leaseNow(ctx context.Context, host string) error {
	answer, held, err := s.renew(ctx, store.Tenancy{Host: host})
	if err != nil || held {
		return err
	}
	noted, err := s.store.NoteAnswers(ctx, []store.Tenancy{answer}, s.lease)
	if len(noted) > 0 {
		_, _, err = s.renew(ctx, noted[0])
	}
	return err
}

func (l *landlord) lose(ctx context.Context, host string) error {
	known, _ := l.fleet.Host(host)
	if known.Lost {
		return nil
	}
	failed, err := l.store.LoseHost(ctx, host, l.hostSilence, fmt.Sprintf("its host, %s, stopped answering", host))
	if errors.Is(err, store.ErrConflict) {
		return nil
	} else if err == nil {
		l.log.Warn("a host is lost", "host", host, "failed_sandboxes", failed)
		err = l.shareRoster(ctx)
	}
	return err
}
