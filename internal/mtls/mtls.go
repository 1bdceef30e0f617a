// Package mtls authenticates Yurt's services to each other. A certificate names a
// role and a host, and is read from files that may be replaced at any time.
package mtls

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files of an identity's directory. The key shares a file with its
// certificate, so that they are replaced together.
const (
	IdentityFile = "identity.pem"
	CAFile       = "ca.pem"
)

// Role is what a service is allowed to be.
type Role string

// The roles.
const (
	Control Role = "control"
	Host    Role = "host"
	Gateway Role = "gateway"
)

// Domain holds every name of the role.
func (r Role) Domain() string { return string(r) + ".yurt.internal" }

// Name is the DNS name in the certificate of this role on host.
func (r Role) Name(host string) string { return host + "." + r.Domain() }

// Dir is a directory that holds a service's identity. It is read for each new
// connection, which is how rotation needs no restart.
type Dir string

// Check reports whether the identity can be loaded.
func (d Dir) Check() error {
	_, err := d.load()
	return err
}

func (d Dir) load() (*tls.Config, error) {
	identity, err := os.ReadFile(filepath.Join(string(d), IdentityFile))
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(identity, identity)
	if err != nil {
		return nil, fmt.Errorf("read %s in %s: %w", IdentityFile, d, err)
	}
	authorities, err := os.ReadFile(filepath.Join(string(d), CAFile))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s in %s holds no certificate", CAFile, d)
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}, RootCAs: roots, ClientCAs: roots}, nil
}

// Server accepts only callers of one role.
func (d Dir) Server(caller Role) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := d.load()
		if err != nil {
			return nil, err
		}
		config.ClientAuth, config.SessionTicketsDisabled = tls.RequireAndVerifyClientCert, true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			hasRole := func(name string) bool { return strings.HasSuffix(name, "."+caller.Domain()) }
			if !slices.ContainsFunc(state.PeerCertificates[0].DNSNames, hasRole) {
				return errors.New("the caller's certificate does not have the role " + string(caller))
			}
			return nil
		}
		return config, nil
	}}
}

// Client is for one connection, which only this role on this host can answer.
func (d Dir) Client(role Role, host string) (*tls.Config, error) {
	config, err := d.load()
	if err != nil {
		return nil, err
	}
	config.ServerName = role.Name(host)
	return config, nil
}
