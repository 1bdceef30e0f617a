# The control plane watches hosts and their pools, and registers its own metrics.

node_prefix "" {
  policy = "read"
}

service_prefix "" {
  policy = "read"
}

service "yurt-metrics-control" {
  policy = "write"
}
