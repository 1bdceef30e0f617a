# Prometheus finds what there is to scrape, and asks its agent for the datacenter's name.

service_prefix "yurt-metrics-" {
  policy = "read"
}

node_prefix "" {
  policy = "read"
}

agent_prefix "" {
  policy = "read"
}
