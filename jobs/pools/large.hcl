# For builds and test suites. A create gets one by naming the pool, or its size.

name       = "large"
hypervisor = "firecracker"
vcpus      = 4
memory_mb  = 8192
disk_mb    = 32768
warm       = 1
