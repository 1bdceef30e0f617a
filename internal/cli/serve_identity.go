package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	vault "github.com/hashicorp/vault/api"
	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/workload"
)

// identityFlags say how a service proves itself, to Vault and to the other services.
type identityFlags struct{ workload.Identity }

func (f *identityFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	required(command, (*string)(&f.Dir), "tls-dir", "the directory with "+mtls.IdentityFile+" and "+mtls.CAFile)
	flags.StringVar(&f.Host, "name", "", "this machine's name, as in its certificates and in Nomad")
	flags.StringVar(&f.JWTFile, "workload-identity", "", "log in to Vault with the JWT in this file, and take --tls-dir's files and the secret variables from there")
	flags.StringVar(&f.AuthMount, "vault-nomad-mount", "jwt-nomad", "where Vault takes a workload identity")
	flags.StringVar(&f.SettingsMount, "vault-services-mount", "yurt-services", "where Vault keeps the services' settings")
	flags.StringVar(&f.TLSMount, "vault-mtls-mount", "yurt-mtls", "where Vault issues the services' certificates")
}

// assume gives the service its certificate and its Vault client, which it keeps alive for as
// long as the process. Given a token, it does not wait for Vault, since most work needs none.
func (f *identityFlags) assume(ctx context.Context, role mtls.Role, log *slog.Logger) (settings workload.Settings, err error) {
	if f.Vault, err = vault.NewClient(nil); err != nil {
		return settings, err
	}
	f.Vault.SetMaxRetries(0)
	f.Role, f.Log = role, log
	switch life := context.WithoutCancel(ctx); {
	case f.JWTFile != "" && f.Host == "":
		return settings, errors.New("--workload-identity needs --name")
	case f.JWTFile != "":
		settings, err = f.Assume(ctx, life)
		for name, value := range settings.Variables {
			err = errors.Join(err, os.Setenv(name, value))
		}
		return settings, err
	case role == mtls.Host:
	case f.Vault.Token() == "":
		return settings, errors.New("set VAULT_ADDR and VAULT_TOKEN; `yurt vault setup` names the token's policy")
	default:
		go f.renewToken(life)
	}
	return settings, f.Dir.Check()
}

func (f *identityFlags) renewToken(ctx context.Context) {
	for pause := time.Duration(0); beacon.Sleep(ctx, pause); {
		pause = time.Minute
		if renewed, err := f.Vault.Auth().Token().RenewSelfWithContext(ctx, 0); err == nil && renewed.Auth != nil {
			pause = max(time.Second, time.Duration(renewed.Auth.LeaseDuration)*time.Second/3)
		} else {
			f.Log.Warn("cannot renew the service's Vault token; retrying", "error", err)
		}
	}
}
