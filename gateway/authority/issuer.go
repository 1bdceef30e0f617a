package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

const (
	// backdating allows for a guest whose clock is behind.
	backdating         = time.Hour
	maxCommonNameBytes = 64
)

// Issuer is one intermediate. It never changes: renewal makes another.
type Issuer struct {
	RootID, RootPEM string

	certificate *x509.Certificate
	// All leaves share leafKey, which is no more exposed than key is.
	key, leafKey *ecdsa.PrivateKey
	made         time.Time
}

func newIssuer(rootID, rootPEM string, sign func(request string) (string, error)) (*Issuer, error) {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, leafErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(keyErr, leafErr); err != nil {
		return nil, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, err
	}
	signed, err := sign(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})))
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode([]byte(signed))
	if block == nil {
		return nil, errors.New("Vault's answer holds no certificate")
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	return &Issuer{RootID: rootID, RootPEM: rootPEM, certificate: certificate, key: key, leafKey: leafKey, made: time.Now()}, nil
}

// Leaf makes a certificate for one name. That costs one signature, a small part of
// a handshake, so none is kept and there is no cache for a guest to fill.
func (i *Issuer) Leaf(name string) (*tls.Certificate, error) {
	public, err := i.leafKey.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	// Python 3.13 refuses a chain without key identifiers and key usage.
	keyID := sha256.Sum256(public)
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Yurt gateway"}},
		DNSNames:  []string{name},
		NotBefore: time.Now().Add(-backdating), NotAfter: i.certificate.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		SubjectKeyId: keyID[:20], BasicConstraintsValid: true,
	}
	if len(name) <= maxCommonNameBytes {
		template.Subject.CommonName = name
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, i.certificate, &i.leafKey.PublicKey, i.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf, i.certificate.Raw}, PrivateKey: i.leafKey}, nil
}
