# Plans against a mock of AWS. Go's TestAWS runs this.

mock_provider "aws" {
  override_during = plan

  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }

  mock_data "aws_partition" {
    defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
  }

  mock_data "aws_caller_identity" {
    defaults = { account_id = "111122223333" }
  }

  mock_resource "aws_s3_bucket" {
    defaults = { arn = "bucket" }
  }

  mock_resource "aws_ebs_volume" {
    defaults = { id = "vol-1" }
  }

  mock_resource "aws_kms_key" {
    defaults = { arn = "unseal-key" }
  }

  mock_resource "aws_security_group" {
    defaults = { id = "sg-other" }
  }

  mock_resource "aws_acm_certificate" {
    defaults = {
      arn = "arn:aws:acm:eu-west-1:111122223333:certificate/mock"
      domain_validation_options = [
        { domain_name = "example.com", resource_record_name = "_a.example.com.", resource_record_type = "CNAME", resource_record_value = "_b.example.org." },
      ]
    }
  }

  # The provider checks the form of these.

  mock_resource "aws_lb" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:loadbalancer/net/mock/1", dns_name = "balancer.test" }
  }

  mock_resource "aws_lb_listener" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:listener/net/mock/1/1" }
  }

  mock_resource "aws_lb_target_group" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/mock/1" }
  }

  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws:iam::111122223333:instance-profile/mock" }
  }

  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0" }
  }
}

variables {
  ami            = "ami-0123456789abcdef0"
  zones          = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
  api            = { domain = "api.example.com", zone_id = "ZAPI" }
  preview        = { domain = "example.net", zone_id = "ZPREVIEW" }
  allowed_cidrs  = ["203.0.113.0/24"]
  ssh_public_key = "ssh-ed25519 AAAA"
}

# A mock would give each of these the same value.
override_resource {
  target          = aws_secretsmanager_secret.this["servers"]
  override_during = plan
  values          = { arn = "secret/servers" }
}

override_resource {
  target          = aws_secretsmanager_secret.this["clients"]
  override_during = plan
  values          = { arn = "secret/clients" }
}

override_resource {
  target          = aws_secretsmanager_secret.this["vault"]
  override_during = plan
  values          = { arn = "secret/vault" }
}

override_resource {
  target          = aws_secretsmanager_secret.this["database"]
  override_during = plan
  values          = { arn = "secret/database" }
}

override_resource {
  target          = aws_security_group.this["server"]
  override_during = plan
  values          = { id = "sg-server" }
}

override_resource {
  target          = aws_security_group.this["prometheus"]
  override_during = plan
  values          = { id = "sg-prometheus" }
}

override_resource {
  target          = aws_security_group.this["control"]
  override_during = plan
  values          = { id = "sg-control" }
}

override_resource {
  target          = aws_security_group.this["host"]
  override_during = plan
  values          = { id = "sg-host" }
}

override_resource {
  target          = aws_security_group.this["api-balancer"]
  override_during = plan
  values          = { id = "sg-api-balancer" }
}

override_resource {
  target          = aws_security_group.this["vault-balancer"]
  override_during = plan
  values          = { id = "sg-vault-balancer" }
}

run "user_data" {
  command = plan

  assert {
    condition = alltrue([
      for config in concat(module.server[*].cloud_config, values(module.client)[*].cloud_config) :
      !issensitive(config) && !can(regex("BEGIN |postgres://|[A-Za-z0-9+/]{43}=|[0-9a-f]{8}(-[0-9a-f]{4}){3}-", config))
    ])
    error_message = "User data has a key, a token or the database's address."
  }

  assert {
    condition = alltrue(concat(
      [for i, server in aws_instance.server : server.user_data_base64 == base64gzip(module.server[i].cloud_config)],
      [for role, template in aws_launch_template.client : template.user_data == base64gzip(module.client[role].cloud_config)],
    ))
    error_message = "A machine has other user data than was checked."
  }

  assert {
    condition     = alltrue([for data in concat(aws_instance.server[*].user_data_base64, values(aws_launch_template.client)[*].user_data) : length(data) < 16384])
    error_message = "User data is over EC2's limit."
  }

  assert {
    condition = alltrue([
      for options in concat(aws_instance.server[*].metadata_options[0], values(aws_launch_template.client)[*].metadata_options[0]) :
      options.http_tokens == "required" && options.http_put_response_hop_limit == 1
    ])
    error_message = "A machine does not insist on IMDSv2 with one hop."
  }
}

run "iam" {
  command = plan

  assert {
    condition = toset(flatten([for s in jsondecode(aws_iam_role_policy.this["host"].policy).Statement : [for pair in setproduct(s.Action, s.Resource) : join(" ", pair)]])) == toset([
      "secretsmanager:GetSecretValue secret/clients",
      "autoscaling:CompleteLifecycleAction arn:aws:autoscaling:eu-west-1:111122223333:autoScalingGroup:*:autoScalingGroupName/${aws_autoscaling_group.client["host"].name}",
      "s3:ListBucket bucket", "s3:GetObject bucket/*", "s3:PutObject bucket/*", "s3:DeleteObject bucket/*",
    ])
    error_message = "A host can do more or less than join, leave and use the store."
  }

  assert {
    condition = toset(flatten(jsondecode(aws_iam_role_policy.this["control"].policy).Statement[*].Resource)) == toset([
      "secret/clients", "arn:aws:autoscaling:eu-west-1:111122223333:autoScalingGroup:*:autoScalingGroupName/${aws_autoscaling_group.client["control"].name}",
    ])
    error_message = "A control node can do more or less than join and leave."
  }

  assert {
    condition     = flatten([for s in jsondecode(aws_iam_role_policy.this["server"].policy).Statement : s.Resource if contains(s.Action, "secretsmanager:GetSecretValue")]) == ["secret/servers"]
    error_message = "A server can read a secret that is not its own."
  }

  assert {
    condition     = alltrue(flatten([for role in aws_iam_role_policy.this : [for s in jsondecode(role.policy).Statement : !strcontains(join("", s.Action), "*") && !contains(s.Resource, "*")]]))
    error_message = "A role has a wildcard."
  }
}

run "ingress" {
  command = plan

  assert {
    condition     = [for rule in aws_vpc_security_group_ingress_rule.callers : "${rule.cidr_ipv4} ${rule.security_group_id} ${rule.from_port}-${rule.to_port}"] == ["203.0.113.0/24 sg-api-balancer 443-443"]
    error_message = "Callers reach more than the balancer's HTTPS."
  }

  assert {
    condition = toset([for rule in aws_vpc_security_group_ingress_rule.within : "${rule.security_group_id} ${rule.from_port}-${rule.to_port}" if rule.referenced_security_group_id == "sg-host"]) == toset([
      "sg-server 4647-4647", "sg-server 8300-8300", "sg-server 8301-8301", "sg-control 8301-8301", "sg-host 8301-8301", "sg-vault-balancer 8200-8200",
    ])
    error_message = "A host reaches more or less than the agents' RPC, gossip and Vault."
  }

  assert {
    condition     = [for rule in aws_vpc_security_group_ingress_rule.within : rule.referenced_security_group_id if contains([5432, 7401, 7402], rule.from_port)] == ["sg-control", "sg-control", "sg-control"]
    error_message = "Only the control plane may call the database and a host's services."
  }

  assert {
    condition = toset([for rule in aws_vpc_security_group_ingress_rule.within : "${rule.referenced_security_group_id} ${rule.security_group_id} ${rule.from_port}" if rule.referenced_security_group_id == "sg-prometheus" || contains([7410, 7411, 7412], rule.from_port)]) == toset([
      "sg-prometheus sg-control 7410", "sg-prometheus sg-host 7411", "sg-prometheus sg-host 7412", "sg-prometheus sg-server 8501",
    ])
    error_message = "Prometheus alone reaches the metrics, and beside them only Consul."
  }

  assert {
    condition     = aws_lb_target_group.api.health_check[0].path == "/readyz"
    error_message = "The balancer would send calls to a replica that is stopping."
  }

  assert {
    condition     = aws_lb.vault.internal && !aws_db_instance.this.publicly_accessible && !anytrue(values(aws_subnet.this)[*].map_public_ip_on_launch)
    error_message = "Something private has a public address."
  }
}

run "drain" {
  command = plan

  variables {
    drain_seconds = 600
  }

  assert {
    condition = alltrue([
      for role in ["control", "host"] :
      aws_autoscaling_lifecycle_hook.drain[role].lifecycle_transition == "autoscaling:EC2_INSTANCE_TERMINATING" &&
      aws_autoscaling_lifecycle_hook.drain[role].heartbeat_timeout > 600 &&
      strcontains(module.client[role].cloud_config, "\"600s\"") &&
      strcontains(module.client[role].cloud_config, "HOOK=${aws_autoscaling_lifecycle_hook.drain[role].name}\n") &&
      strcontains(module.client[role].cloud_config, "GROUP=${aws_autoscaling_lifecycle_hook.drain[role].autoscaling_group_name}\n")
    ])
    error_message = "A machine's hook is not the one that it completes, or does not outlast its drain."
  }

  assert {
    condition     = one(aws_lb_target_group.api.health_check[*].interval) * one(aws_lb_target_group.api.health_check[*].unhealthy_threshold) < 15
    error_message = "The balancer would still use a replica that has stopped."
  }
}

run "encryption" {
  command = plan

  assert {
    condition = alltrue(concat(
      [aws_db_instance.this.storage_encrypted], aws_ebs_volume.server[*].encrypted, aws_instance.server[*].root_block_device[0].encrypted,
      [for template in aws_launch_template.client : tobool(template.block_device_mappings[0].ebs[0].encrypted)],
    ))
    error_message = "A disk is not encrypted."
  }

  assert {
    condition     = aws_lb_listener.api.protocol == "TLS" && aws_lb_target_group.api.protocol == "TLS" && aws_acm_certificate.this["preview"].domain_name == "*.example.net"
    error_message = "The API or the previews lack TLS."
  }

  assert {
    condition     = one([for p in aws_db_parameter_group.this.parameter : p.value if p.name == "rds.force_ssl"]) == "1"
    error_message = "The database takes connections without TLS."
  }

  assert {
    condition = alltrue([
      one(jsondecode(aws_s3_bucket_policy.snapshots.policy).Statement).Effect == "Deny",
      one(jsondecode(aws_s3_bucket_policy.snapshots.policy).Statement).Condition.Bool["aws:SecureTransport"] == "false",
      one(aws_s3_bucket_server_side_encryption_configuration.snapshots.rule).apply_server_side_encryption_by_default[0].sse_algorithm == "AES256",
      aws_s3_bucket_versioning.snapshots.versioning_configuration[0].status == "Enabled",
      aws_s3_bucket_public_access_block.snapshots.block_public_policy,
      aws_s3_bucket_public_access_block.snapshots.block_public_acls,
    ])
    error_message = "The bucket is not private, encrypted, versioned and for TLS only."
  }
}

run "many_replicas" {
  command = plan

  variables {
    control = { replicas = 20 }
  }

  assert {
    condition     = one([for p in aws_db_parameter_group.this.parameter : p.value if p.name == "max_connections"]) > 17 * aws_autoscaling_group.client["control"].max_size
    error_message = "The replicas would use up the database's connections."
  }
}

run "bad_input" {
  command = plan

  variables {
    name          = "yurt; true"
    zones         = ["eu-west-1a", "eu-west-1a", "eu-west-1b"]
    cidr          = "10.0.0.0/24"
    preview       = { domain = "example.com", zone_id = "ZAPI" }
    drain_seconds = 7200
  }

  expect_failures = [var.name, var.zones, var.cidr, var.preview, var.drain_seconds]
}
