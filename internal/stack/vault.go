package stack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func (s *Stack) unsealKeyPath() string { return s.path("secrets", "vault-unseal.key") }

// vaultClient ignores the user's VAULT_* variables, which are for another Vault.
func (s *Stack) vaultClient(token string) (*vault.Client, error) {
	client, err := vault.NewClient(&vault.Config{
		Address: s.url(portVault), Timeout: 2 * time.Minute, HttpClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	})
	if err != nil {
		return nil, err
	}
	client.ClearNamespace()
	client.SetToken(token)
	return client, nil
}

func (l *launch) startVault(ctx context.Context) error {
	service, err := l.agent(Vault, "vault", l.uid(Vault), []string{"server", "-config"}, func(dataDir string) object {
		return object{
			"storage":  object{"file": object{"path": dataDir}},
			"listener": object{"tcp": object{"address": l.address(portVault), "tls_disable": true}},
			"api_addr": l.url(portVault), "disable_clustering": true, "log_level": "warn",
			// Locking memory needs a capability that this unprivileged process lacks.
			"disable_mlock": true,
		}
	})
	if err != nil {
		return err
	}
	err = l.run(ctx, service, func(ctx context.Context) error {
		if err := l.initVault(ctx); err != nil {
			return err
		}
		if err := l.unsealVault(ctx); err != nil {
			return err
		}
		if err := l.configurePKI(ctx); err != nil {
			return err
		}
		if err := l.configureCredentials(ctx); err != nil {
			return err
		}
		return l.renewCertificates(ctx)
	})
	if err == nil {
		l.report("Vault is up and unsealed")
	}
	return err
}

func (l *launch) initVault(ctx context.Context) error {
	client, err := l.vaultClient("")
	if err != nil {
		return err
	}
	initialised, err := client.Sys().InitStatusWithContext(ctx)
	if err != nil {
		return err
	}
	if initialised {
		if _, err := os.Stat(l.unsealKeyPath()); err != nil || l.secrets.get(vaultRoot) == "" {
			return hopeless{fmt.Errorf("its keys are missing from %s; restore them, or run `yurt down` and delete %s to start Vault afresh",
				l.path("secrets"), l.path("data", Vault))}
		}
		return nil
	}
	// Vault shows its keys once, so an interrupt must not cut this short.
	keys, err := client.Sys().InitWithContext(context.WithoutCancel(ctx), &vault.InitRequest{SecretShares: 1, SecretThreshold: 1})
	if err != nil {
		return err
	}
	if err := atomicfile.Write(l.unsealKeyPath(), []byte(keys.KeysB64[0]), atomicfile.Options{Mode: 0o600}); err != nil {
		return err
	}
	return l.secrets.set(vaultRoot, keys.RootToken)
}

func (s *Stack) unsealVault(ctx context.Context) error {
	key, err := os.ReadFile(s.unsealKeyPath())
	// While Vault is down, anyone could be listening on its port.
	if _, alive := s.dirs().Lookup(Vault); !alive || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	client, err := s.vaultClient("")
	if err != nil {
		return err
	}
	status, err := client.Sys().SealStatusWithContext(ctx)
	if err == nil && status.Sealed {
		_, err = client.Sys().UnsealWithContext(ctx, string(key))
	}
	return err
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
		held := l.secrets.get(vaultTokenPrefix + service)
		token, err := keepToken(ctx, root, held, vault.TokenCreateRequest{Policies: []string{policy}, NoDefaultPolicy: true, DisplayName: service})
		if err == nil && token != held {
			err = l.secrets.set(vaultTokenPrefix+service, token)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepToken renews the token that is held, or makes a periodic one if there is none or it has lapsed.
func keepToken(ctx context.Context, root *vault.Client, held string, request vault.TokenCreateRequest) (string, error) {
	if held != "" {
		_, err := root.Auth().Token().RenewWithContext(ctx, held, 0)
		if refusal, refused := errors.AsType[*vault.ResponseError](err); !refused || refusal.StatusCode >= http.StatusInternalServerError {
			return held, err
		}
	}
	request.Period = "720h"
	made, err := root.Auth().Token().CreateOrphanWithContext(ctx, &request)
	if err != nil {
		return "", err
	}
	return made.Auth.ClientToken, nil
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

func (l *launch) vaultAs(service string) []string {
	return []string{"VAULT_ADDR=" + l.url(portVault), "VAULT_TOKEN=" + l.secrets.get(vaultTokenPrefix+service)}
}
