package authority

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
	"github.com/yurt-sandbox/yurt/vaultinject/vaulttest"
)

const host = "origin.test"

// world is a gateway with a Vault of its own, since tests rotate and seal it.
type world struct {
	*testing.T
	*Authority
	server *vaulttest.Server
	first  *Issuer
}

func newWorld(t *testing.T) world {
	t.Parallel()
	server := vaulttest.Start(t)
	a := New(server.Gateway, server.Mounts.PKI)
	return world{t, a, server, Must(a.Issuer(""))(t)}
}

func (w world) rotate() string {
	return Must(vaultinject.RotateRoot(w.Context(), w.server.Operator, w.server.Mounts))(w)
}

func (w world) remove(root string) {
	Must(w.server.Operator.Logical().Delete(w.mount + "/issuer/" + root))(w)
}

// refresh is one turn of Run.
func (w world) refresh() (logged string) {
	ctx, cancel := context.WithCancel(w.Context())
	cancel()
	var log strings.Builder
	w.Authority.Run(ctx, slog.New(slog.NewTextHandler(&log, nil)))
	return log.String()
}

func (w world) issuer(root string) *Issuer {
	w.Helper()
	return Must(w.Issuer(root))(w)
}

func (w world) leaf(issuer *Issuer, name string) (leaf, intermediate *x509.Certificate) {
	chain := Must(issuer.Leaf(name))(w).Certificate
	return Must(x509.ParseCertificate(chain[0]))(w), Must(x509.ParseCertificate(chain[1]))(w)
}

// verify does as a guest that trusts only rootPEM.
func (w world) verify(issuer *Issuer, rootPEM string, at time.Time) error {
	leaf, intermediate := w.leaf(issuer, host)
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: at}
	options.Roots.AppendCertsFromPEM([]byte(rootPEM))
	options.Intermediates.AddCert(intermediate)
	_, err := leaf.Verify(options)
	return err
}

func TestLeaves(t *testing.T) {
	w := newWorld(t)
	Check(t, w.verify(w.first, w.first.RootPEM, time.Now()))
	serials := map[string]bool{}
	names := []string{host, host, "under_score.test", strings.Repeat("a", 63) + "." + host}
	for _, name := range names {
		leaf, intermediate := w.leaf(w.first, name)
		serials[leaf.SerialNumber.String()] = true
		Equal(t, "the names", fmt.Sprint(leaf.DNSNames, leaf.IPAddresses), "["+name+"] []")
		for what, holds := range map[string]bool{
			"has a common name that fits":      len(leaf.Subject.CommonName) <= maxCommonNameBytes,
			"is backdated":                     time.Since(leaf.NotBefore) >= backdating,
			"ends with its intermediate":       leaf.NotAfter.Equal(intermediate.NotAfter),
			"has key identifiers":              len(leaf.SubjectKeyId) > 0 && len(leaf.AuthorityKeyId) > 0,
			"names its intermediate's key":     slices.Equal(leaf.AuthorityKeyId, intermediate.SubjectKeyId),
			"only signs":                       leaf.KeyUsage == x509.KeyUsageDigitalSignature && leaf.BasicConstraintsValid && !leaf.IsCA,
			"is only for servers":              slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}),
			"has a strictly valid issuer":      len(intermediate.AuthorityKeyId) > 0 && intermediate.KeyUsage&x509.KeyUsageCertSign != 0,
			"has an issuer that makes no CA":   intermediate.MaxPathLenZero,
			"has an issuer that lasts one day": time.Until(intermediate.NotAfter) <= 24*time.Hour,
		} {
			Equal(t, "the leaf for "+name+" "+what, holds, true)
		}
	}
	Equal(t, "the number of serial numbers", len(serials), len(names))
}

func TestRotationKeepsTheOldRootWorking(t *testing.T) {
	w := newWorld(t)
	next := w.rotate()
	Equal(t, "the log", w.refresh(), "")
	current := w.issuer("")
	Equal(t, "a new caller's root", current.RootID, next)
	Equal(t, "the issuer held under it", w.Held(next), current)
	Check(t, w.verify(current, current.RootPEM, time.Now()))
	Equal(t, "the old root verifies a new leaf", w.verify(current, w.first.RootPEM, time.Now()) == nil, false)
	Equal(t, "the issuer held under the old root", w.Held(w.first.RootID), w.first)

	// A sleeping guest may wake on a gateway that has never seen its root.
	woken := Must(New(w.vault, w.mount).Issuer(w.first.RootID))(t)
	Check(t, w.verify(woken, w.first.RootPEM, time.Now()))
}

func TestRemovedRootFallsBackToTheCurrentOne(t *testing.T) {
	w := newWorld(t)
	next := w.rotate()
	w.remove(w.first.RootID)
	Equal(t, "another gateway's root", Must(New(w.vault, w.mount).Issuer(w.first.RootID))(t).RootID, next)
	Equal(t, "the log", w.refresh(), "")
	Equal(t, "the issuer held under the removed root", w.Held(w.first.RootID), nil)
	Equal(t, "the root", w.issuer(w.first.RootID).RootID, next)
}

func TestRemovingTheOnlyRootStopsItsUse(t *testing.T) {
	w := newWorld(t)
	w.remove(w.first.RootID)
	Contains(t, "the log", w.refresh(), "cannot refresh")
	if issuer, err := w.Issuer(w.first.RootID); err == nil {
		t.Errorf("got an issuer under %s, which was removed", issuer.RootID)
	}
	Equal(t, "the root once there is one", w.rotate(), w.issuer("").RootID)
}

func TestSealedVaultLeavesHeldIssuersWorking(t *testing.T) {
	w := newWorld(t)
	unseen := w.rotate()
	w.first.made = w.first.made.Add(-renewAfter)
	w.server.Seal(t)
	Contains(t, "the log", w.refresh(), "cannot refresh")
	Equal(t, "the current issuer", w.issuer(""), w.first)
	Check(t, w.verify(w.issuer(w.first.RootID), w.first.RootPEM, time.Now()))
	// An outage is not a removal: the guest would not trust another root.
	if issuer, err := w.Issuer(unseen); err == nil {
		t.Errorf("got an issuer under %s, want an error", issuer.RootID)
	}
	w.first.certificate.NotAfter = time.Now()
	Equal(t, "an expired issuer", w.Held(w.first.RootID), nil)

	w.server.Unseal(t)
	Check(t, w.verify(w.issuer(w.first.RootID), w.first.RootPEM, time.Now()))
}

func TestIntermediateIsRenewedWhenDue(t *testing.T) {
	w := newWorld(t)
	w.refresh()
	Equal(t, "a young issuer", w.issuer(""), w.first)
	w.first.made = w.first.made.Add(-renewAfter)
	w.refresh()
	renewed := w.Held(w.first.RootID)
	Equal(t, "the key is the old one", renewed.key.Equal(w.first.key), false)
	Equal(t, "the current issuer", w.issuer(""), renewed)
	Check(t, w.verify(renewed, w.first.RootPEM, time.Now()))
}

func TestConcurrentCallersShareAnIntermediate(t *testing.T) {
	w := newWorld(t)
	next := w.rotate()
	var issuers [16]*Issuer
	var callers sync.WaitGroup
	for i := range issuers {
		callers.Go(func() { issuers[i], _ = w.Issuer(next) })
	}
	callers.Wait()
	for _, issuer := range issuers {
		Equal(t, "a caller's issuer", issuer, w.issuer(next))
	}
}
