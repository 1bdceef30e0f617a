locals {
  may_join = { Action = ["secretsmanager:GetSecretValue"], Resource = [local.secret.clients] }

  # The group's id is not known until it exists, and its machines need the role first.
  may_leave = {
    for role in keys(local.groups) : role => {
      Action   = ["autoscaling:CompleteLifecycleAction"]
      Resource = ["arn:${data.aws_partition.current.partition}:autoscaling:${local.region}:${data.aws_caller_identity.current.account_id}:autoScalingGroup:*:autoScalingGroupName/${var.name}-${role}"]
    }
  }

  permissions = {
    server = [
      { Action = ["kms:Decrypt", "kms:DescribeKey", "kms:Encrypt"], Resource = [aws_kms_key.unseal.arn] },
      { Action = ["secretsmanager:GetSecretValue"], Resource = [local.secret.servers] },
      # A server stores Vault's root token, and cannot read it back.
      { Action = ["secretsmanager:DescribeSecret", "secretsmanager:PutSecretValue"], Resource = [local.secret.servers, local.secret.clients, local.secret.vault] },
    ]
    control = [local.may_join, local.may_leave.control]
    host = [
      local.may_join,
      local.may_leave.host,
      { Action = ["s3:ListBucket"], Resource = [aws_s3_bucket.snapshots.arn] },
      # A host cannot delete an old version, so what it destroys can be brought back.
      { Action = ["s3:DeleteObject", "s3:GetObject", "s3:PutObject"], Resource = ["${aws_s3_bucket.snapshots.arn}/*"] },
    ]
  }
}

data "aws_partition" "current" {}

data "aws_caller_identity" "current" {}

resource "aws_iam_role" "this" {
  for_each = toset(local.machines)

  name_prefix = "${var.name}-${each.key}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "this" {
  for_each = aws_iam_role.this

  role = each.value.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for permission in local.permissions[each.key] : merge(permission, { Effect = "Allow" })]
  })
}

resource "aws_iam_instance_profile" "this" {
  for_each = aws_iam_role_policy.this

  name_prefix = "${var.name}-${each.key}-"
  role        = each.value.role
}
