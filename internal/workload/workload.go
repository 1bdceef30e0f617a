// Package workload gives a service its Vault token, its settings and its certificate, from the
// identity that Nomad gives its task. Nomad could fetch these itself, but it ends a task for
// good when that fails, so an outage of Vault would outlast itself.
package workload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/mtls"
)

const (
	retryInterval = 3 * time.Second
	callTimeout   = 10 * time.Second
	// refreshEvery is how soon a new authority, or a new certificate for the API, is seen.
	refreshEvery = 10 * time.Minute

	settingsFile       = "settings.json"
	apiCertificateFile = "api.pem"
)

// Identity is one service on one machine.
type Identity struct {
	Vault *vault.Client
	Role  mtls.Role
	Host  string
	// JWTFile is kept fresh by Nomad.
	JWTFile string
	// These are terraform/platform's mounts.
	AuthMount, SettingsMount, TLSMount string
	// Dir keeps what Vault last gave, so that a service can restart while that is down.
	Dir mtls.Dir
	Log *slog.Logger

	renewAt time.Time
}

// Settings are a service's secrets.
type Settings struct {
	// Variables are named as in the environment.
	Variables map[string]string `json:"variables"`
	// APICertificate is a file that is kept up to date, or "".
	APICertificate string `json:"api_certificate,omitempty"`
}

// variables maps the fields of a service's document to the variables that they stand for.
var variables = map[string]string{
	"database_url": "YURT_DATABASE_URL", "consul_token": "CONSUL_HTTP_TOKEN", "upstream_proxy": "YURT_UPSTREAM_PROXY",
	"s3_access_key": "AWS_ACCESS_KEY_ID", "s3_secret_key": "AWS_SECRET_ACCESS_KEY",
}

// Assume waits until the service has all that it needs, and keeps that fresh until life ends.
func (i *Identity) Assume(ctx, life context.Context) (settings Settings, _ error) {
	ready := make(chan struct{})
	go func() {
		for told, failing := false, false; ; {
			pause, err := i.refresh(life)
			if err != nil && !failing && life.Err() == nil {
				i.Log.Warn("cannot get the service's token, settings and certificate from Vault; retrying", "error", err)
			}
			if failing = err != nil; !told && i.Dir.Check() == nil && atomicfile.ReadJSON(i.path(settingsFile), &settings) == nil {
				told = true
				close(ready)
			}
			if !beacon.Sleep(life, max(pause, retryInterval)) {
				return
			}
		}
	}()
	select {
	case <-ready:
		return settings, nil
	case <-ctx.Done():
		return Settings{}, context.Cause(ctx)
	}
}

func (i *Identity) path(name string) string { return filepath.Join(string(i.Dir), name) }

// refresh returns how long it will be until something is due.
func (i *Identity) refresh(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := i.keepToken(ctx); err != nil {
		return 0, fmt.Errorf("log in at auth/%s: %w", i.AuthMount, err)
	}
	due, err := mtls.Issuer{Vault: i.Vault, Mount: i.TLSMount}.Renew(ctx, i.Dir, i.Role, i.Host, 0)
	if err == nil {
		err = i.saveSettings(ctx)
	}
	if err != nil {
		return 0, err
	}
	return min(time.Until(due), time.Until(i.renewAt), refreshEvery), nil
}

// keepToken logs in anew if the token has lapsed or been revoked.
func (i *Identity) keepToken(ctx context.Context) (err error) {
	var reply *vault.Secret
	if i.Vault.Token() != "" {
		reply, err = i.Vault.Auth().Token().RenewSelfWithContext(ctx, 0)
	}
	if refusal, refused := errors.AsType[*vault.ResponseError](err); i.Vault.Token() == "" || refused && refusal.StatusCode < http.StatusInternalServerError {
		reply, err = i.logIn(ctx)
	}
	if err != nil {
		return err
	} else if reply == nil || reply.Auth == nil {
		return errors.New("Vault's reply has no token")
	}
	i.Vault.SetToken(reply.Auth.ClientToken)
	i.renewAt = time.Now().Add(time.Duration(reply.Auth.LeaseDuration) * time.Second / 3)
	return nil
}

func (i *Identity) logIn(ctx context.Context) (*vault.Secret, error) {
	jwt, err := os.ReadFile(i.JWTFile)
	if err != nil {
		return nil, err
	}
	return i.Vault.Logical().WriteWithContext(ctx, "auth/"+i.AuthMount+"/login", map[string]any{"role": "yurt-" + i.Role, "jwt": strings.TrimSpace(string(jwt))})
}

func (i *Identity) saveSettings(ctx context.Context) error {
	document, err := i.Vault.KVv2(i.SettingsMount).Get(ctx, string(i.Role))
	if err != nil {
		return err
	}
	settings, private := Settings{Variables: map[string]string{}}, atomicfile.Options{Mode: 0o600}
	for field, name := range variables {
		if value, _ := document.Data[field].(string); value != "" {
			settings.Variables[name] = value
		}
	}
	if pem, _ := document.Data["api_certificate"].(string); pem != "" {
		settings.APICertificate = i.path(apiCertificateFile)
		if err := atomicfile.Update(settings.APICertificate, []byte(pem), private); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(i.path(settingsFile), settings, private)
}
