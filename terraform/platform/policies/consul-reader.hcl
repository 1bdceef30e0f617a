# The control plane watches hosts and their pools.

node_prefix "" {
  policy = "read"
}

service_prefix "" {
  policy = "read"
}
