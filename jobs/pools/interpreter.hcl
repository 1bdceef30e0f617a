# For E2B's code interpreter. Named after its template, it also gives that its default size.

name       = "code-interpreter-v1"
template   = "code-interpreter-v1"
hypervisor = "firecracker"
memory_mb  = 1024
warm       = 2
warm_max   = 16
