output "api_url" {
  value = "https://${var.api.domain}"
}

output "egress_addresses" {
  description = "Where sandboxes' traffic comes from, as the internet sees it."
  value       = aws_eip.nat[*].public_ip
}

output "prometheus_security_group" {
  description = "Nothing is in it. A Prometheus that you put in it can reach the metrics, and Consul's servers."
  value       = aws_security_group.this["prometheus"].id
}

output "connection" {
  description = "What connect.sh needs. It holds no secret."
  value = {
    region        = local.region
    servers       = aws_instance.server[*].id
    secrets       = local.secret
    control_group = aws_autoscaling_group.client["control"].name

    # The variables of the platform module and of the jobs.
    environment = {
      # Each of Vault's servers has one of Nomad's beside it.
      TF_VAR_nomad_jwks_url = "https://127.0.0.1:4646/.well-known/jwks.json"
      TF_VAR_control_cidrs  = jsonencode([for subnet in local.subnets : subnet.cidr if subnet.tier == "control"])

      NOMAD_VAR_vault_address    = "https://${aws_lb.vault.dns_name}:8200"
      NOMAD_VAR_replicas         = tostring(var.control.replicas)
      NOMAD_VAR_slot_node_pool   = "default"
      NOMAD_VAR_preview_url      = "https://${var.preview.domain}"
      NOMAD_VAR_storage          = "s3://${aws_s3_bucket.snapshots.bucket}"
      NOMAD_VAR_s3_endpoint      = "https://s3.${local.region}.${data.aws_partition.current.dns_suffix}"
      NOMAD_VAR_s3_region        = local.region
      NOMAD_VAR_s3_instance_role = "true"
      # Any backup of the database then finds its snapshots.
      NOMAD_VAR_control_args = jsonencode(["--deleted-retention", "${24 * aws_db_instance.this.backup_retention_period}h"])
    }
  }
}
