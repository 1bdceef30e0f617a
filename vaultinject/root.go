package vaultinject

import (
	"context"
	"crypto/rand"
	"fmt"

	vault "github.com/hashicorp/vault/api"
)

const rootLife = "175320h" // 20 years

func ensureRoot(ctx context.Context, operator *vault.Client, m Mounts) error {
	issuers, err := operator.Logical().ListWithContext(ctx, m.PKI+"/issuers")
	if err == nil && issuers == nil {
		_, err = RotateRoot(ctx, operator, m)
	}
	return err
}

// RotateRoot makes a new egress root the default. The old ones stay, since a
// sleeping guest trusts only the root that it was given.
func RotateRoot(ctx context.Context, operator *vault.Client, m Mounts) (issuerID string, err error) {
	reply, err := operator.Logical().WriteWithContext(ctx, m.PKI+"/issuers/generate/root/internal", object{
		// Trust stores look a root up by its name, so no two may share one.
		"common_name": "Yurt egress root " + rand.Text()[:8], "exclude_cn_from_sans": true,
		"key_type": "ec", "ttl": rootLife, "max_path_length": 1, "not_before_duration": "1h",
	})
	if err == nil && reply == nil {
		err = errEmptyReply
	}
	if err != nil {
		return "", fmt.Errorf("generate a root: %w", err)
	}
	issuerID, _ = reply.Data["issuer_id"].(string)
	if _, err := operator.Logical().WriteWithContext(ctx, m.PKI+"/config/issuers", object{"default": issuerID}); err != nil {
		return "", fmt.Errorf("make root %s the default: %w", issuerID, err)
	}
	return issuerID, nil
}
