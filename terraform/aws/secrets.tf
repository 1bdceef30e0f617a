# Server 0 fills the first three at its first boot, so their values never pass through Terraform.
resource "aws_secretsmanager_secret" "this" {
  for_each = {
    servers  = "The fleet's certificate authority, gossip keys, and Nomad's and Consul's management tokens"
    clients  = "What a Nomad and Consul client needs to join"
    vault    = "Vault's root token and recovery key"
    database = "PostgreSQL's address, with its password"
  }

  name_prefix = "${var.name}-${each.key}-"
  description = each.value
}

# Without this key Vault cannot be unsealed, nor any backup of it, and no snapshot can be read.
resource "aws_kms_key" "unseal" {
  description             = "Unseals the Vault of ${var.name}"
  enable_key_rotation     = true
  deletion_window_in_days = 30

  lifecycle {
    prevent_destroy = true
  }
}

locals {
  secret = { for name, secret in aws_secretsmanager_secret.this : name => secret.arn }
}
