data "aws_region" "current" {}

locals {
  region = data.aws_region.current.region

  # Each role has subnets of its own. So Vault can tell a control node by its address,
  # and nothing else takes a server's.
  tiers = ["public", "server", "control", "host"]
  subnets = merge([
    for t, tier in local.tiers : {
      for z in range(3) : "${tier}-${z}" => { tier = tier, zone = z, cidr = cidrsubnet(var.cidr, 4, 4 * t + z) }
    }
  ]...)
  subnet_ids = { for tier in local.tiers : tier => [for z in range(3) : aws_subnet.this["${tier}-${z}"].id] }
}

resource "aws_vpc" "this" {
  cidr_block           = var.cidr
  enable_dns_hostnames = true
  tags                 = { Name = var.name }
}

resource "aws_subnet" "this" {
  for_each = local.subnets

  vpc_id                  = aws_vpc.this.id
  availability_zone       = var.zones[each.value.zone]
  cidr_block              = each.value.cidr
  map_public_ip_on_launch = false
  tags                    = { Name = "${var.name}-${each.key}" }
}

resource "aws_internet_gateway" "this" {
  vpc_id = aws_vpc.this.id
}

resource "aws_route_table" "public" {
  vpc_id = aws_vpc.this.id
}

resource "aws_route" "public" {
  route_table_id         = aws_route_table.public.id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.this.id
}

resource "aws_eip" "nat" {
  count = 3

  domain = "vpc"
}

resource "aws_nat_gateway" "this" {
  count = 3

  allocation_id = aws_eip.nat[count.index].id
  subnet_id     = local.subnet_ids.public[count.index]
  depends_on    = [aws_internet_gateway.this]
}

resource "aws_route_table" "private" {
  count = 3

  vpc_id = aws_vpc.this.id
}

resource "aws_route" "private" {
  count = 3

  route_table_id         = aws_route_table.private[count.index].id
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = aws_nat_gateway.this[count.index].id
}

resource "aws_route_table_association" "this" {
  for_each = local.subnets

  subnet_id      = aws_subnet.this[each.key].id
  route_table_id = each.value.tier == "public" ? aws_route_table.public.id : aws_route_table.private[each.value.zone].id
}

# Snapshots would otherwise pay for NAT.
resource "aws_vpc_endpoint" "s3" {
  vpc_id          = aws_vpc.this.id
  service_name    = "com.amazonaws.${local.region}.s3"
  route_table_ids = aws_route_table.private[*].id
}

# The operator's way in, which IAM guards. No machine has a public address.
resource "aws_ec2_instance_connect_endpoint" "operator" {
  subnet_id          = local.subnet_ids.control[0]
  security_group_ids = [aws_security_group.this["operator"].id]
  preserve_client_ip = false
}

resource "aws_key_pair" "operator" {
  key_name_prefix = "${var.name}-"
  public_key      = var.ssh_public_key
}
