# The default pool of a fleet.
#
#   nomad job run -var-file jobs/pools/base.hcl jobs/pool.nomad.hcl

name       = "base"
hypervisor = "firecracker"
warm       = 8
warm_max   = 64
