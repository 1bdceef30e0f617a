locals {
  # Fixed addresses let machines find the servers with no call to AWS.
  server_addresses = [for z in range(3) : cidrhost(local.subnets["server-${z}"].cidr, 10)]

  fleet = {
    region        = local.region
    servers       = local.server_addresses
    vault_host    = aws_lb.vault.dns_name
    client_secret = local.secret.clients
  }
}

module "server" {
  source = "./machine"
  count  = 3

  role  = "server"
  fleet = local.fleet
  server = {
    index         = count.index
    volume        = aws_ebs_volume.server[count.index].id
    unseal_key    = aws_kms_key.unseal.arn
    server_secret = local.secret.servers
    vault_secret  = local.secret.vault
  }
}

resource "aws_network_interface" "server" {
  count = 3

  subnet_id       = local.subnet_ids.server[count.index]
  private_ips     = [local.server_addresses[count.index]]
  security_groups = [aws_security_group.this["server"].id]
}

resource "aws_instance" "server" {
  count = 3

  ami                  = var.ami
  instance_type        = var.servers.instance_type
  iam_instance_profile = aws_iam_instance_profile.this["server"].name
  key_name             = aws_key_pair.operator.key_name
  user_data_base64     = base64gzip(module.server[count.index].cloud_config)
  tags                 = { Name = "${var.name}-server-${count.index}" }

  primary_network_interface {
    network_interface_id = aws_network_interface.server[count.index].id
  }

  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  root_block_device {
    volume_type = "gp3"
    volume_size = 20
    encrypted   = true
  }

  # Terraform would take all three down at once. Use -replace on one at a time.
  lifecycle {
    ignore_changes = [ami, instance_type, key_name, user_data_base64]
  }
}

resource "aws_ebs_volume" "server" {
  count = 3

  availability_zone = var.zones[count.index]
  type              = "gp3"
  size              = var.servers.volume_gb
  encrypted         = true
  tags              = { Name = "${var.name}-server-${count.index}" }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_volume_attachment" "server" {
  count = 3

  instance_id                    = aws_instance.server[count.index].id
  volume_id                      = aws_ebs_volume.server[count.index].id
  device_name                    = "/dev/sdf"
  stop_instance_before_detaching = true
}
