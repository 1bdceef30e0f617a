locals {
  ttl_parts           = regex("^([0-9]+)(.?)$", var.certificate_ttl)
  certificate_seconds = local.ttl_parts[0] * lookup({ m = 60, h = 3600 }, local.ttl_parts[1], 1)
}

resource "vault_mount" "mtls" {
  path                  = var.mounts.mtls
  type                  = "pki"
  description           = "Authenticates Yurt's services to each other"
  max_lease_ttl_seconds = 87600 * 3600 # 10 years
}

resource "vault_pki_secret_backend_root_cert" "mtls" {
  backend     = vault_mount.mtls.path
  type        = "internal"
  common_name = "Yurt services"
  key_type    = "ec"
  key_bits    = 256
  ttl         = vault_mount.mtls.max_lease_ttl_seconds
}

resource "vault_pki_secret_backend_role" "service" {
  for_each = local.services

  backend  = vault_pki_secret_backend_root_cert.mtls.backend
  name     = each.key
  key_type = "ec"
  key_bits = 256
  ttl      = local.certificate_seconds
  max_ttl  = local.certificate_seconds
  no_store = true

  allowed_domains             = ["${each.key}.yurt.internal"]
  allow_subdomains            = true
  allow_wildcard_certificates = false
  allow_localhost             = false
  allow_ip_sans               = false

  # Only the control plane calls the others.
  client_flag = each.key == "control"
  server_flag = true
}
