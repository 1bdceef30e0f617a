# This file and sandboxes.tf make what `yurt vault setup` makes.

resource "vault_mount" "credentials" {
  path        = var.mounts.credentials
  type        = "kv"
  options     = { version = "2" }
  description = "Yurt's credentials"

  lifecycle {
    prevent_destroy = true
  }
}

resource "vault_kv_secret_backend_v2" "credentials" {
  mount        = vault_mount.credentials.path
  max_versions = 1
}

# Without this mount no stored snapshot can be read.
resource "vault_mount" "transit" {
  path        = var.mounts.transit
  type        = "transit"
  description = "Signs Yurt's grants and wraps its snapshot keys"

  lifecycle {
    prevent_destroy = true
  }
}

# prevent_destroy goes when the module is taken out of a configuration. Vault then
# still refuses to delete this key, and so Terraform never comes to these mounts.
resource "vault_transit_secret_backend_key" "snapshots" {
  backend          = vault_mount.transit.path
  name             = "snapshots"
  type             = "aes256-gcm96"
  derived          = true
  deletion_allowed = false
  depends_on       = [vault_mount.credentials, vault_mount.egress]

  lifecycle {
    prevent_destroy = true
  }
}

resource "vault_transit_secret_backend_key" "grants" {
  backend = vault_mount.transit.path
  name    = "grants"
  type    = "ecdsa-p256"
}

resource "vault_mount" "egress" {
  path                  = var.mounts.pki
  type                  = "pki"
  description           = "The roots that Yurt's guests trust"
  max_lease_ttl_seconds = 175320 * 3600 # 20 years

  lifecycle {
    prevent_destroy = true
  }
}

# The first root is made once and then forgotten. The provider's own resource for a
# root would bring it back after `yurt vault rotate-root` and its retirement.
resource "vault_generic_endpoint" "first_egress_root" {
  path           = "${vault_mount.egress.path}/issuers/generate/root/internal"
  disable_read   = true
  disable_delete = true

  data_json = jsonencode({
    # Trust stores look a root up by its name, so no two may share one.
    common_name          = "Yurt egress root ${upper(substr(sha256(vault_mount.egress.accessor), 0, 8))}"
    exclude_cn_from_sans = true
    key_type             = "ec"
    ttl                  = vault_mount.egress.max_lease_ttl_seconds
    max_path_length      = 1
    not_before_duration  = "1h"
  })
}
