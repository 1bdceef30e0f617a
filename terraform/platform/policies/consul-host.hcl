# A host's service registers itself, its pools and its machine's metrics with its node's agent.

service "yurt-host" {
  policy = "write"
}

service "yurt-pool" {
  policy = "write"
}

service "yurt-metrics-host" {
  policy = "write"
}

service "yurt-metrics-driver" {
  policy = "write"
}

service "yurt-metrics-gateway" {
  policy = "write"
}

node_prefix "" {
  policy = "read"
}
