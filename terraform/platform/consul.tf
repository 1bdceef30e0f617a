resource "consul_acl_policy" "service" {
  for_each = toset(["control", "host"])

  name  = "yurt-${each.key}"
  rules = file("${path.module}/policies/consul-${each.key}.hcl")
}

# No token is made for this, since Prometheus is the operator's.
resource "consul_acl_policy" "prometheus" {
  name  = "yurt-prometheus"
  rules = file("${path.module}/policies/consul-prometheus.hcl")
}

resource "consul_acl_token" "service" {
  for_each = consul_acl_policy.service

  description = each.value.name
  policies    = [each.value.name]
}

# These are the only secrets in the state: the provider has no ephemeral way to read them.
data "consul_acl_token_secret_id" "service" {
  for_each = consul_acl_token.service

  accessor_id = each.value.id
}
