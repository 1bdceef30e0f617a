package stack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/gateway/upstream"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// loadEgress applies this run's changes to the remembered settings. They are among
// the secrets, since a proxy's URL can hold a password.
func (l *launch) loadEgress(change func(*upstream.Settings) error) error {
	path := l.path("secrets", "egress.json")
	if err := atomicfile.ReadJSON(path, &l.egress); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if change != nil {
		if err := change(&l.egress); err != nil {
			return err
		}
	}
	if len(l.egress.AllowPrivate) > 0 {
		l.report("Policies may name these private ranges: %s", strings.Join(l.egress.AllowPrivate, ", "))
	}
	return atomicfile.WriteJSON(path, l.egress, atomicfile.Options{Mode: 0o600})
}

// upstream describes the arguments and variables that the gateway and the control plane reach out by.
func (l *launch) upstream() (service supervisor.Service, _ error) {
	service.Argv, service.Env = []string{"--resolver", l.egress.Resolver}, []string{"YURT_UPSTREAM_PROXY=" + l.egress.Proxy}
	if l.egress.Megabits != 0 {
		service.Argv = append(service.Argv, "--sandbox-mbps", fmt.Sprint(l.egress.Megabits))
	}
	for _, opening := range l.egress.AllowPrivate {
		service.Argv = append(service.Argv, "--allow-private", opening)
	}
	var ports []string
	for p := range portCount {
		ports = append(ports, strconv.Itoa(l.port(p)))
	}
	service.Argv = append(service.Argv, "--own-ports", strings.Join(ports, ","))
	if l.egress.Roots == "" {
		return service, nil
	}
	const file = "upstream-ca.pem"
	service.Argv, service.Inputs = append(service.Argv, "--upstream-ca", l.shared("conf", file)), fmt.Sprintf("%x", sha256.Sum256([]byte(l.egress.Roots)))
	return service, atomicfile.Update(l.path("conf", file), []byte(l.egress.Roots), atomicfile.Options{Mode: 0o644})
}

func (l *launch) vaultAs(service string) []string {
	return []string{"VAULT_ADDR=" + l.url(portVault), "VAULT_TOKEN=" + l.secrets.get(vaultTokenPrefix+service)}
}

// configureCredentials also replaces a service's token that lapsed while the stack was down.
func (l *launch) configureCredentials(ctx context.Context) error {
	root, err := l.vaultClient(l.secrets.get(vaultRoot))
	if err != nil {
		return err
	}
	mounts := vaultinject.DefaultMounts
	if err := vaultinject.Setup(ctx, root, mounts); err != nil {
		return err
	}
	for service, policy := range map[string]string{Control: mounts.ControlPolicy(), Gateway: mounts.GatewayPolicy()} {
		if token := l.secrets.get(vaultTokenPrefix + service); token != "" {
			_, err := root.Auth().Token().RenewWithContext(ctx, token, 0)
			if refusal, refused := errors.AsType[*vault.ResponseError](err); err == nil {
				continue
			} else if !refused || refusal.StatusCode >= http.StatusInternalServerError {
				return err
			}
		}
		token, err := root.Auth().Token().CreateOrphanWithContext(ctx, &vault.TokenCreateRequest{
			Policies: []string{policy}, NoDefaultPolicy: true, Period: "720h", DisplayName: service,
		})
		if err != nil {
			return err
		}
		if err := l.secrets.set(vaultTokenPrefix+service, token.Auth.ClientToken); err != nil {
			return err
		}
	}
	return nil
}

// VaultOperator has the root token, and so needs root.
func (s *Stack) VaultOperator() (*vault.Client, error) {
	if _, alive := s.dirs().Lookup(Vault); !alive {
		return nil, errors.New("the stack's Vault is not running; run `yurt up`")
	}
	secrets, err := s.openSecrets()
	if err != nil {
		return nil, err
	}
	return s.vaultClient(secrets.get(vaultRoot))
}
