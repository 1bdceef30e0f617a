package monitor

import (
	"context"
	"errors"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/internal/metrics"
)

// WatchVault reports whether Vault answers and is unsealed. Asking that takes no token.
func WatchVault(service metrics.Service, client *vault.Client) {
	service.Dependency("vault", 10*time.Second, func(ctx context.Context) error {
		status, err := client.Sys().SealStatusWithContext(ctx)
		if err == nil && status.Sealed {
			return errors.New("Vault is sealed")
		}
		return err
	})
}
