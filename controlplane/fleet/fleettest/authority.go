package fleettest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/internal/mtls"
	. "github.com/yurt-sandbox/yurt/internal/testenv" //nolint:revive // This is test code.
)

// newAuthority issues identities that are good for a role on any host.
func newAuthority(t testing.TB) (issue func(mtls.Role) mtls.Dir) {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	until := time.Now().Add(24 * time.Hour)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "fleet"}, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	sign := func(certificate *x509.Certificate) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, certificate, root, key.Public(), key))(t)})
	}
	trusted, private := sign(root), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: Must(x509.MarshalECPrivateKey(key))(t)})
	return func(role mtls.Role) mtls.Dir {
		dir, leaf := t.TempDir(), sign(&x509.Certificate{DNSNames: []string{role.Name("*")}, NotAfter: until})
		Check(t, os.WriteFile(filepath.Join(dir, mtls.CAFile), trusted, 0o600))
		Check(t, os.WriteFile(filepath.Join(dir, mtls.IdentityFile), append(leaf, private...), 0o600))
		return mtls.Dir(dir)
	}
}
