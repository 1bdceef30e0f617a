# All that the control plane may do in Nomad. The namespace is that of the pools and their slots.

namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job", "dispatch-job"]
}

# To learn of drains.
node {
  policy = "read"
}
