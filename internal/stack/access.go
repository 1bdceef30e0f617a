package stack

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
)

const accessFile = "access.json"

// Access is how the stack's owner reaches it. None of its tokens gives root.
type Access struct {
	URL         string `json:"YURT_URL"`
	APIKey      string `json:"YURT_API_KEY"`
	NomadAddr   string `json:"NOMAD_ADDR,omitempty"`
	NomadToken  string `json:"NOMAD_TOKEN,omitempty"`
	ConsulAddr  string `json:"CONSUL_HTTP_ADDR,omitempty"`
	ConsulToken string `json:"CONSUL_HTTP_TOKEN,omitempty"`
	VaultAddr   string `json:"VAULT_ADDR"`
	// An E2B SDK calls E2B's cloud in place of any of these that it lacks.
	E2BURL        string `json:"E2B_API_URL"`
	E2BSandboxURL string `json:"E2B_SANDBOX_URL"`
	E2BVolumeURL  string `json:"E2B_VOLUME_API_URL"`
	E2BDomain     string `json:"E2B_DOMAIN"`
	E2BKey        string `json:"E2B_API_KEY"`
}

// Access is readable by root and by the user who ran `yurt up`.
func (s *Stack) Access() (access Access, err error) {
	switch err = atomicfile.ReadJSON(s.path(accessFile), &access); {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("the stack in %s has not finished starting; run `yurt up`", s.Dir)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("the stack in %s belongs to another user; run `yurt up` yourself, or set YURT_URL and YURT_API_KEY", s.Dir)
	}
	return access.withE2B(), err
}

func (a Access) withE2B() Access {
	a.E2BURL, a.E2BSandboxURL, a.E2BVolumeURL, a.E2BKey = a.URL, a.URL, a.URL, api.E2BKey(a.APIKey)
	a.E2BDomain = "localhost" + a.URL[max(0, strings.LastIndex(a.URL, ":")):]
	return a
}

// Client calls the stack's control plane.
func (a Access) Client() *api.Client { return &api.Client{URL: a.URL, Key: a.APIKey} }

// Nomad calls the stack's Nomad.
func (a Access) Nomad() (*nomad.Client, error) { return nomadClient(a.NomadAddr, a.NomadToken) }

func (l *launch) publishAccess() (Access, error) {
	access := Access{URL: l.url(portAPI), APIKey: l.secrets.get(apiKey), VaultAddr: l.url(portVault)}.withE2B()
	if !l.Direct {
		access.NomadAddr, access.NomadToken = l.url(portNomad), l.secrets.get(nomadTokenPrefix+operatorTokenHolder)
		access.ConsulAddr, access.ConsulToken = l.url(portConsul), l.secrets.get(consulTokenPrefix+operatorTokenHolder)
	}
	return access, atomicfile.WriteJSON(l.path(accessFile), access, atomicfile.Options{Mode: 0o600, Owner: l.Owner})
}
