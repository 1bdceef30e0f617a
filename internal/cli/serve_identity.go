package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	vault "github.com/hashicorp/vault/api"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const (
	tokenFileInterval = 2 * time.Second
	// certificateInterval is how soon a change of authority is seen.
	certificateInterval = 10 * time.Minute
	certificateRetry    = 5 * time.Second
)

// identityFlags say how a service proves itself, to Vault and to the other services.
type identityFlags struct{ name, tlsDir, tlsMount, tokenFile string }

func (f *identityFlags) addTo(command *cobra.Command) {
	required(command, &f.tlsDir, "tls-dir", "the directory with "+mtls.IdentityFile+" and "+mtls.CAFile)
	command.Flags().StringVar(&f.tlsMount, "vault-tls-mount", "", "fill --tls-dir from this PKI mount, and keep it fresh")
	command.Flags().StringVar(&f.name, "name", "", "this machine's name, as in its certificates and in Nomad")
	command.Flags().StringVar(&f.tokenFile, "vault-token-file", "", "a file in which something else keeps a live Vault token, in place of VAULT_TOKEN")
}

// vault keeps the service's token alive until ctx ends. It does not wait for Vault,
// since most of a service's work needs none.
func (f *identityFlags) vault(ctx context.Context, log *slog.Logger) (*vault.Client, error) {
	client, err := vault.NewClient(nil)
	if err != nil {
		return nil, err
	}
	client.SetMaxRetries(0)
	if f.tokenFile != "" {
		return client, followTokenFile(ctx, client, f.tokenFile)
	}
	if client.Token() == "" {
		return nil, errors.New("set VAULT_ADDR and VAULT_TOKEN; `yurt vault setup` names the token's policy")
	}
	go func() {
		for pause := time.Duration(0); beacon.Sleep(ctx, pause); {
			pause = time.Minute
			if renewed, err := client.Auth().Token().RenewSelfWithContext(ctx, 0); err == nil && renewed.Auth != nil {
				pause = max(time.Second, time.Duration(renewed.Auth.LeaseDuration)*time.Second/3)
			} else if ctx.Err() == nil {
				log.Warn("cannot renew the service's Vault token; retrying", "error", err)
			}
		}
	}()
	return client, nil
}

func followTokenFile(ctx context.Context, client *vault.Client, path string) error {
	read := func() error {
		text, err := os.ReadFile(path)
		// An empty one is in the middle of being replaced.
		if token := strings.TrimSpace(string(text)); token != "" {
			client.SetToken(token)
		}
		return err
	}
	go func() {
		for beacon.Sleep(ctx, tokenFileInterval) {
			_ = read()
		}
	}()
	return read()
}

// identity returns the service's certificates. While Vault is down, it makes do with those that it has.
func (f *identityFlags) identity(ctx context.Context, role mtls.Role, client *vault.Client, log *slog.Logger) (mtls.Dir, error) {
	dir := mtls.Dir(f.tlsDir)
	if f.tlsMount == "" {
		return dir, dir.Check()
	} else if f.name == "" {
		return dir, errors.New("--vault-tls-mount needs --name")
	}
	renew := func() (time.Duration, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*certificateRetry)
		defer cancel()
		due, err := mtls.Issuer{Vault: client, Mount: f.tlsMount}.Renew(ctx, dir, role, f.name, 0)
		return min(max(time.Until(due), certificateRetry), certificateInterval), err
	}
	pause, err := renew()
	if err != nil && dir.Check() != nil {
		return dir, err
	}
	go func() {
		for failing := false; beacon.Sleep(ctx, pause); {
			var err error
			if pause, err = renew(); err != nil && !failing && ctx.Err() == nil {
				log.Warn("cannot renew the service's certificate; retrying", "error", err)
			}
			failing = err != nil
		}
	}()
	return dir, nil
}
