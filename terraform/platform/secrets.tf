# The documents that the services read.

locals {
  documents = {
    control = {
      consul_token    = data.consul_acl_token_secret_id.service["control"].secret_id
      database_url    = var.database_url
      api_certificate = var.api_certificate
      upstream_proxy  = var.upstream_proxy
    }
    host = {
      consul_token  = data.consul_acl_token_secret_id.service["host"].secret_id
      s3_access_key = var.s3_access_key
      s3_secret_key = var.s3_secret_key
    }
    gateway = {
      upstream_proxy = var.upstream_proxy
    }
  }
}

resource "vault_mount" "services" {
  path        = var.mounts.services
  type        = "kv"
  options     = { version = "2" }
  description = "The settings of Yurt's services"
}

resource "vault_kv_secret_v2" "service" {
  for_each = local.services

  mount        = vault_mount.services.path
  name         = each.key
  data_json_wo = jsonencode({ for key, value in local.documents[each.key] : key => value if value != null })
  # A new Consul token is a new version too.
  data_json_wo_version = parseint(substr(sha256("${var.secrets_version} ${try(consul_acl_token.service[each.key].id, "")}"), 0, 7), 16)
}
