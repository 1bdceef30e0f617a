# A host's service registers itself and its pools with its node's agent.

service "yurt-host" {
  policy = "write"
}

service "yurt-pool" {
  policy = "write"
}

node_prefix "" {
  policy = "read"
}
