package mtls

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

// Issuer is a PKI mount of Vault's, with a role for each Role.
type Issuer struct {
	Vault *vault.Client
	Mount string
}

// Renew replaces an identity that is missing, past half its life or from another authority,
// and returns when it will next be due. The files belong to owner, or with 0 to the caller.
func (i Issuer) Renew(ctx context.Context, dir Dir, role Role, host string, owner int) (due time.Time, _ error) {
	authority, err := i.Vault.Logical().ReadWithContext(ctx, i.Mount+"/cert/ca")
	if err != nil || authority == nil {
		return due, errors.Join(fmt.Errorf("cannot read the authority's certificate from Vault's %s", i.Mount), err)
	}
	ca := fmt.Appendln(nil, authority.Data["certificate"])
	identity, caPath := filepath.Join(string(dir), IdentityFile), filepath.Join(string(dir), CAFile)
	if trusted, _ := os.ReadFile(caPath); string(trusted) == string(ca) && time.Now().Before(halfLife(identity)) {
		return halfLife(identity), nil
	}
	issued, err := i.Vault.Logical().WriteWithContext(ctx, i.Mount+"/issue/"+string(role), map[string]any{"common_name": role.Name(host)})
	if err != nil || issued == nil {
		return due, errors.Join(fmt.Errorf("Vault issued no certificate for %s", role.Name(host)), err)
	}
	options := atomicfile.Options{Mode: 0o600, Owner: owner}
	if err := os.MkdirAll(string(dir), 0o755); err != nil {
		return due, err
	}
	if err := atomicfile.Write(identity, fmt.Appendf(nil, "%s\n%s\n", issued.Data["certificate"], issued.Data["private_key"]), options); err != nil {
		return due, err
	}
	return halfLife(identity), atomicfile.Write(caPath, ca, options)
}

// halfLife is zero for a file that cannot be used.
func halfLife(path string) time.Time {
	identity, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return time.Time{}
	}
	return identity.Leaf.NotBefore.Add(identity.Leaf.NotAfter.Sub(identity.Leaf.NotBefore) / 2)
}
