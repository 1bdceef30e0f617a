package testnet

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"time"
)

// authority certifies any name that an origin is asked for. Names that start with
// "selfsigned.", "expired." or "misnamed." get a certificate with that fault.
type authority struct {
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority() (a authority, rootPEM []byte, err error) {
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return a, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Test origins"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &a.key.PublicKey, a.key)
	if err != nil {
		return a, nil, err
	}
	a.root, err = x509.ParseCertificate(der)
	return a, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// Identity is the PEM of a certificate for name and of its key, for a test's own server.
func (o *Origins) Identity(name string) ([]byte, error) {
	leaf, err := o.authority.certify(&tls.ClientHelloInfo{ServerName: name})
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), err
}

func (a authority) certify(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := cmp.Or(hello.ServerName, "unnamed.test")
	leaf, parent := &x509.Certificate{DNSNames: []string{name}, NotBefore: a.root.NotBefore, NotAfter: a.root.NotAfter}, a.root
	switch fault, _, _ := strings.Cut(name, "."); fault {
	case "selfsigned":
		parent = leaf
	case "expired":
		leaf.NotAfter = time.Now().Add(-time.Minute)
	case "misnamed":
		leaf.DNSNames = []string{"other.test"}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, parent, &a.key.PublicKey, a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.key}, err
}
