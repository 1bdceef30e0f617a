package stack

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const (
	pkiMount       = "yurt-mtls"
	certificateTTL = 7 * 24 * time.Hour
	issuerPolicy   = "yurt-certificates"
)

var roles = []mtls.Role{mtls.Control, mtls.Host, mtls.Gateway}

// issuerTokenPath holds the supervisor's token, which can only ask for certificates.
func (s *Stack) issuerTokenPath() string { return s.path("secrets", "vault-issuer.token") }

// Identity is the directory with a role's certificate.
func (s *Stack) Identity(role mtls.Role) mtls.Dir { return mtls.Dir(s.shared("certs", string(role))) }

func (l *launch) configurePKI(ctx context.Context) error {
	root, err := l.vaultClient(l.secrets.get(vaultRoot))
	if err != nil {
		return err
	}
	if err := ensureAuthority(ctx, root); err != nil {
		return err
	}
	for _, role := range roles {
		if _, err := root.Logical().WriteWithContext(ctx, pkiMount+"/roles/"+string(role), object{
			"allowed_domains": role.Domain(), "allow_subdomains": true,
			"allow_wildcard_certificates": false, "allow_localhost": false, "allow_ip_sans": false,
			"client_flag": role == mtls.Control, "server_flag": role != mtls.Control,
			"key_type": "ec", "ttl": certificateTTL.String(), "no_store": true,
		}); err != nil {
			return err
		}
	}
	if err := root.Sys().PutPolicyWithContext(ctx, issuerPolicy, `path "`+pkiMount+`/issue/*" { capabilities = ["update"] }`); err != nil {
		return err
	}
	held, err := os.ReadFile(l.issuerTokenPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	token, err := keepToken(ctx, root, string(held), vault.TokenCreateRequest{Policies: []string{issuerPolicy}})
	if err != nil {
		return err
	}
	return atomicfile.Update(l.issuerTokenPath(), []byte(token), atomicfile.Options{Mode: 0o600})
}

func ensureAuthority(ctx context.Context, root *vault.Client) error {
	const tenYears = "87600h"
	mounts, err := root.Sys().ListMountsWithContext(ctx)
	if err == nil && mounts[pkiMount+"/"] == nil {
		err = root.Sys().MountWithContext(ctx, pkiMount, &vault.MountInput{Type: "pki", Config: vault.MountConfigInput{MaxLeaseTTL: tenYears}})
	}
	if err != nil {
		return err
	}
	issuers, err := root.Logical().ListWithContext(ctx, pkiMount+"/issuers")
	if err == nil && issuers == nil {
		_, err = root.Logical().WriteWithContext(ctx, pkiMount+"/root/generate/internal", object{"common_name": "Yurt services", "key_type": "ec", "ttl": tenYears})
	}
	return err
}

// issuer renews the supervisor's token, and returns a client that uses it.
func (s *Stack) issuer(ctx context.Context) (*vault.Client, error) {
	token, err := os.ReadFile(s.issuerTokenPath())
	if err != nil {
		return nil, err
	}
	client, err := s.vaultClient(string(token))
	if err != nil {
		return nil, err
	}
	_, err = client.Auth().Token().RenewSelfWithContext(ctx, 0)
	return client, err
}

// renewCertificates replaces those that are past half their life or from another authority.
func (s *Stack) renewCertificates(ctx context.Context) error {
	client, err := s.issuer(ctx)
	if err != nil {
		return err
	}
	for _, role := range roles {
		// The directory stays root's, so that a service cannot choose what root reads.
		if _, err := (mtls.Issuer{Vault: client, Mount: pkiMount}).Renew(ctx, s.Identity(role), role, hostName, s.uid(string(role))); err != nil {
			return err
		}
	}
	return nil
}
