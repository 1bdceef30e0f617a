# Nomad's clients. The control plane has machines of its own, since a process can use
# its machine's IAM role.

locals {
  hook = "drain"
  groups = {
    control = { instance_type = var.control.instance_type, root_gb = 20, min = var.control.replicas, max = var.control.replicas + 1 }
    host    = var.hosts
  }
}

module "client" {
  source   = "./machine"
  for_each = local.groups

  role   = each.key
  fleet  = local.fleet
  client = { group = "${var.name}-${each.key}", hook = local.hook, drain_seconds = var.drain_seconds }
}

resource "aws_launch_template" "client" {
  for_each = local.groups

  name_prefix            = "${var.name}-${each.key}-"
  image_id               = var.ami
  instance_type          = each.value.instance_type
  key_name               = aws_key_pair.operator.key_name
  vpc_security_group_ids = [aws_security_group.this[each.key].id]
  user_data              = base64gzip(module.client[each.key].cloud_config)

  iam_instance_profile {
    arn = aws_iam_instance_profile.this[each.key].arn
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    device_name = "/dev/xvda"

    ebs {
      volume_type           = "gp3"
      volume_size           = each.value.root_gb
      encrypted             = true
      delete_on_termination = true
    }
  }
}

resource "aws_autoscaling_group" "client" {
  for_each = local.groups

  name                = "${var.name}-${each.key}"
  min_size            = each.value.min
  max_size            = each.value.max
  vpc_zone_identifier = local.subnet_ids[each.key]
  target_group_arns   = each.key == "control" ? [aws_lb_target_group.api.arn] : []
  # Evening out the zones is not worth moving a host's sandboxes.
  suspended_processes       = ["AZRebalance"]
  wait_for_capacity_timeout = "30m"

  launch_template {
    id      = aws_launch_template.client[each.key].id
    version = aws_launch_template.client[each.key].latest_version
  }

  # A replacement starts first, so that the work has somewhere to go.
  instance_maintenance_policy {
    min_healthy_percentage = 100
    max_healthy_percentage = 110
  }

  tag {
    key                 = "Name"
    value               = "${var.name}-${each.key}"
    propagate_at_launch = true
  }
}

resource "aws_autoscaling_lifecycle_hook" "drain" {
  for_each = aws_autoscaling_group.client

  name                   = local.hook
  autoscaling_group_name = each.value.name
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = var.drain_seconds + 300
  default_result         = "CONTINUE"
}
