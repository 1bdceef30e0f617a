locals {
  machines = ["server", "control", "host"]

  # Every connection within the fleet.
  flows = [
    { what = "The API", from = ["api-balancer"], to = ["control"], tcp = [7400] },
    { what = "Host service and gateway", from = ["control"], to = ["host"], tcp = [7401, 7402] },
    { what = "Metrics", from = ["prometheus"], to = ["control"], tcp = [7410] },
    { what = "Metrics", from = ["prometheus"], to = ["host"], tcp = [7411, 7412] },
    { what = "Consul catalog", from = ["prometheus"], to = ["server"], tcp = [8501] },
    { what = "PostgreSQL", from = ["control"], to = ["database"], tcp = [5432] },
    { what = "Vault", from = ["control", "host"], to = ["vault-balancer"], tcp = [8200] },
    { what = "Vault", from = ["vault-balancer", "server"], to = ["server"], tcp = [8200] },
    { what = "Vault raft", from = ["server"], to = ["server"], tcp = [8201] },
    { what = "Nomad and Consul RPC", from = local.machines, to = ["server"], tcp = [4647, 8300] },
    { what = "Nomad gossip", from = ["server"], to = ["server"], tcp = [4648], udp = [4648] },
    { what = "Consul gossip", from = local.machines, to = local.machines, tcp = [8301], udp = [8301] },
    { what = "SSH", from = ["operator"], to = local.machines, tcp = [22] },
  ]

  rules = merge(flatten([
    for flow in local.flows : [
      for protocol in ["tcp", "udp"] : {
        for rule in setproduct(flow.from, flow.to, try(flow[protocol], [])) :
        "${rule[0]} to ${rule[1]} ${protocol}/${rule[2]}" => { what = flow.what, from = rule[0], to = rule[1], port = rule[2], protocol = protocol }
      }
    ]
  ])...)
}

resource "aws_security_group" "this" {
  for_each = toset(concat(local.machines, ["api-balancer", "vault-balancer", "database", "operator", "prometheus"]))

  name   = "${var.name}-${each.key}"
  vpc_id = aws_vpc.this.id
}

resource "aws_vpc_security_group_ingress_rule" "within" {
  for_each = local.rules

  description                  = each.value.what
  security_group_id            = aws_security_group.this[each.value.to].id
  referenced_security_group_id = aws_security_group.this[each.value.from].id
  ip_protocol                  = each.value.protocol
  from_port                    = each.value.port
  to_port                      = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "within" {
  for_each = local.rules

  description                  = each.value.what
  security_group_id            = aws_security_group.this[each.value.from].id
  referenced_security_group_id = aws_security_group.this[each.value.to].id
  ip_protocol                  = each.value.protocol
  from_port                    = each.value.port
  to_port                      = each.value.port
}

resource "aws_vpc_security_group_ingress_rule" "callers" {
  for_each = var.allowed_cidrs

  description       = "The API and previews"
  security_group_id = aws_security_group.this["api-balancer"].id
  cidr_ipv4         = each.key
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}

resource "aws_vpc_security_group_egress_rule" "https" {
  for_each = toset(["server", "control"])

  description       = "AWS APIs and image registries"
  security_group_id = aws_security_group.this[each.key].id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}

resource "aws_vpc_security_group_egress_rule" "guests" {
  description       = "The gateway decides where guests go"
  security_group_id = aws_security_group.this["host"].id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}
