package vaultinject

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	wrappingKey      = "snapshots"
	snapshotKeyBytes = 32
)

var tokensDerivation = base64.StdEncoding.EncodeToString([]byte("tokens"))

// NewSnapshotKey makes 32 random bytes, and returns them wrapped for the project.
// Vault keeps no copy, so the caller stores the result.
func (k *Keeper) NewSnapshotKey(ctx context.Context, project int64) (wrapped string, err error) {
	derivation, err := derivationOf(project)
	if err != nil {
		return "", err
	}
	return k.newKey(ctx, "the project's snapshot key", derivation)
}

// NewTokenKey is NewSnapshotKey for the one key from which standing tokens are derived.
func (k *Keeper) NewTokenKey(ctx context.Context) (wrapped string, err error) {
	return k.newKey(ctx, "the key of sandboxes' tokens", tokensDerivation)
}

func (k *Keeper) newKey(ctx context.Context, what, derivation string) (string, error) {
	wrapped, err := k.transit(ctx, "datakey/wrapped", object{"context": derivation, "bits": 8 * snapshotKeyBytes}, "ciphertext")
	if err != nil {
		return "", unavailable("make "+what, err)
	}
	return wrapped, nil
}

// SnapshotKey unwraps what NewSnapshotKey returned for the same project.
func (k *Keeper) SnapshotKey(ctx context.Context, project int64, wrapped string) ([]byte, error) {
	derivation, err := derivationOf(project)
	if err != nil {
		return nil, err
	}
	return k.unwrap(ctx, "the project's snapshot key", derivation, wrapped)
}

// TokenKey unwraps what NewTokenKey returned.
func (k *Keeper) TokenKey(ctx context.Context, wrapped string) ([]byte, error) {
	return k.unwrap(ctx, "the key of sandboxes' tokens", tokensDerivation, wrapped)
}

func (k *Keeper) unwrap(ctx context.Context, what, derivation, wrapped string) ([]byte, error) {
	doing := "unwrap " + what
	encoded, err := k.transit(ctx, "decrypt", object{"context": derivation, "ciphertext": wrapped}, "plaintext")
	if statusOf(err) == http.StatusBadRequest {
		// An operator may be able to restore the transit key, so no snapshot is called unusable.
		problem := api.Problemf(api.CodeUnavailable, "cannot %s: it is damaged or another project's, or Vault lacks the key that wrapped it; an operator should check the transit mount", doing)
		return nil, fmt.Errorf("%w: %w", problem, err)
	} else if err != nil {
		return nil, unavailable(doing, err)
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) != snapshotKeyBytes {
		return nil, unavailable(doing, errEmptyReply)
	}
	return key, nil
}

// derivationOf is the context from which Vault derives the project's own wrapping
// key. A change of spelling would lose every stored snapshot.
func derivationOf(project int64) (string, error) {
	if project <= 0 {
		return "", invalid("%d is not a project's id", project)
	}
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "project-%d", project)), nil
}

// transit uses the wrapping key, and returns one field of the reply.
func (k *Keeper) transit(ctx context.Context, operation string, request object, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := k.client.Logical().WriteWithContext(ctx, k.mounts.Transit+"/"+operation+"/"+wrappingKey, request)
	if err != nil {
		return "", err
	}
	if reply != nil {
		if text, _ := reply.Data[name].(string); text != "" {
			return text, nil
		}
	}
	return "", errEmptyReply
}

func ensureWrappingKey(ctx context.Context, operator *vault.Client, m Mounts) error {
	path := m.Transit + "/keys/" + wrappingKey
	if _, err := operator.Logical().WriteWithContext(ctx, path, object{"type": "aes256-gcm96", "derived": true}); err != nil {
		return err
	}
	// Vault leaves an existing key as it is, and one that is not derived ignores the project.
	key, err := operator.Logical().ReadWithContext(ctx, path)
	switch {
	case err != nil:
		return err
	case key == nil:
		return errEmptyReply
	case key.Data["derived"] != true || key.Data["exportable"] != false:
		return fmt.Errorf("%s must be derived and not exportable, which Vault cannot make it now", path)
	}
	_, err = operator.Logical().WriteWithContext(ctx, path+"/config", object{"deletion_allowed": false})
	return err
}
