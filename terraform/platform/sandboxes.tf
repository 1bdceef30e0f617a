locals {
  kinds  = ["sandbox", "user", "project", "org"]
  claims = concat(local.kinds, formatlist("ancestor%d", range(4)))

  # Names derive from the mounts so that two installations can share a Vault.
  prefix      = { for name, mount in var.mounts : name => lower(replace(mount, "/", ".")) }
  self_policy = file("${path.module}/policies/vault-self.hcl")
}

resource "vault_jwt_auth_backend" "sandboxes" {
  path                   = var.mounts.auth
  description            = "Yurt's sandboxes"
  bound_issuer           = "yurt"
  jwt_supported_algs     = ["ES256"]
  jwt_validation_pubkeys = sort([for version in vault_transit_secret_backend_key.grants.keys : trimspace(version.public_key)])
}

resource "vault_policy" "credentials" {
  for_each = {
    control = local.prefix.credentials
    gateway = local.prefix.pki
    sandbox = local.prefix.auth
    forget  = local.prefix.auth
  }

  name = "${each.value}-${each.key}"
  policy = templatefile("${path.module}/policies/vault-${each.key}.hcl.tftpl", merge(var.mounts, {
    accessor     = vault_jwt_auth_backend.sandboxes.accessor
    signing_key  = vault_transit_secret_backend_key.grants.name
    wrapping_key = vault_transit_secret_backend_key.snapshots.name
    kinds        = local.kinds
    claims       = local.claims
    self         = local.self_policy
  }))
}

resource "vault_jwt_auth_backend_role" "grant" {
  for_each = {
    sandbox = { type = "service", period = 300, ttl = null, groups = "scopes", claims = zipmap(local.claims, local.claims) }
    forget  = { type = "batch", period = null, ttl = 30, groups = null, claims = null }
  }

  backend           = vault_jwt_auth_backend.sandboxes.path
  role_name         = each.key
  role_type         = "jwt"
  bound_audiences   = ["${var.mounts.auth}/${each.key}"]
  user_claim        = "sub"
  groups_claim      = each.value.groups
  claim_mappings    = each.value.claims
  clock_skew_leeway = 15

  token_type              = each.value.type
  token_period            = each.value.period
  token_ttl               = each.value.ttl
  token_policies          = [vault_policy.credentials[each.key].name]
  token_no_default_policy = true
}
