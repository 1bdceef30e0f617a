# Each service exchanges its job's workload identity for a Vault token.

locals {
  services = toset(["control", "host", "gateway"])
}

resource "vault_jwt_auth_backend" "nomad" {
  count = var.nomad_jwks_url == null ? 0 : 1

  path               = var.nomad_auth_mount
  description        = "Nomad's workloads"
  jwks_url           = var.nomad_jwks_url
  jwks_ca_pem        = var.nomad_ca_pem
  jwt_supported_algs = ["RS256", "EdDSA"]
}

resource "vault_policy" "service" {
  for_each = local.services

  name   = "${local.prefix.services}-${each.key}"
  policy = templatefile("${path.module}/policies/vault-service.hcl.tftpl", merge(var.mounts, { service = each.key, self = local.self_policy }))
}

resource "vault_jwt_auth_backend_role" "service" {
  for_each = local.services

  backend         = coalesce(one(vault_jwt_auth_backend.nomad[*].path), var.nomad_auth_mount)
  role_name       = "yurt-${each.key}"
  role_type       = "jwt"
  bound_audiences = ["vault.io"]
  bound_claims    = { nomad_namespace = var.namespace, nomad_job_id = "yurt-${each.key}" }
  # The subject has the namespace in it, so a namesake elsewhere is another entity.
  user_claim = "sub"

  token_type              = "service"
  token_period            = 3600
  token_no_default_policy = true
  token_bound_cidrs       = each.key == "control" ? var.control_cidrs : []
  token_policies = concat(
    [vault_policy.service[each.key].name],
    [for holder, policy in vault_policy.credentials : policy.name if holder == each.key],
  )
}
