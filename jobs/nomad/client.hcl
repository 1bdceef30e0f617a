# What a Nomad client needs to be a Yurt host. It goes beside the client's own
# configuration, which names its servers, its node pool and its Vault.

plugin "nomad-driver-yurt" {
  config {
    # A host whose KVM fails must be unhealthy, and not emulate.
    hypervisor  = "firecracker"
    host_uid    = 899999001
    gateway_uid = 899999002
  }
}

client {
  # A host of a few thousand slots would otherwise collect at every start.
  gc_max_allocs = 20000

  # The driver's sockets, each of which admits one user.
  host_volume "yurt-sockets" {
    path = "/run/yurt"
  }

  # Audit events wait here, and must outlast the gateway's allocation.
  host_volume "yurt-gateway" {
    path = "/var/lib/yurt-gateway"
  }
}
