# All that it takes to run Yurt's jobs. Whoever has this can have the services' Vault tokens,
# and so is an operator.

namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job", "read-logs"]
}

host_volume "yurt-*" {
  capabilities = ["mount-readwrite"]
}
