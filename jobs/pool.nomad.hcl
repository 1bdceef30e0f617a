# A warm pool. The control plane dispatches this job once for each slot.
#
#   nomad job run jobs/pool.nomad.hcl
#   nomad job run -var name=large -var memory_mb=2048 -var warm=4 jobs/pool.nomad.hcl
#
# Running it again replaces the pool's warm slots and leaves its sandboxes alone.

variable "name" {
  description = "The pool's name. A pool named after its template is that template's default."
  type        = string
  default     = "base"
  validation {
    condition     = regex_replace(var.name, "^[a-z0-9][a-z0-9._-]{0,63}$", "") == "" && var.name != ""
    error_message = "The name must be up to 64 lowercase letters, digits, dots, dashes and underscores."
  }
}

variable "template" {
  description = "One that the hosts have, or a project's own as ORGANISATION/PROJECT/NAME:TAG."
  type        = string
  default     = "base"
}

variable "warm" {
  description = "How many sandboxes to keep ready."
  type        = number
  default     = 2
  validation {
    condition     = var.warm >= 0 && var.warm <= 10000 && floor(var.warm) == var.warm
    error_message = "The value of warm must be a whole number from 0 to 10000."
  }
}

variable "warm_max" {
  description = "How many to keep ready at most, after a rush of creates. 0 keeps the pool at warm."
  type        = number
  default     = 0
  validation {
    condition     = var.warm_max >= 0 && var.warm_max <= 10000 && floor(var.warm_max) == var.warm_max
    error_message = "The value of warm_max must be a whole number from 0 to 10000."
  }
}

variable "vcpus" {
  type    = number
  default = 1
  validation {
    condition     = var.vcpus >= 1 && var.vcpus <= 32 && floor(var.vcpus) == var.vcpus
    error_message = "The value of vcpus must be a whole number from 1 to 32."
  }
}

variable "memory_mb" {
  type    = number
  default = 512
  validation {
    condition     = var.memory_mb >= 128 && var.memory_mb <= 262144 && floor(var.memory_mb) == var.memory_mb
    error_message = "The value of memory_mb must be a whole number from 128 to 262144."
  }
}

variable "disk_mb" {
  type    = number
  default = 8192
  validation {
    condition     = var.disk_mb >= 1024 && var.disk_mb <= 262144 && floor(var.disk_mb) == var.disk_mb
    error_message = "The value of disk_mb must be a whole number from 1024 to 262144."
  }
}

variable "reserve_mb" {
  description = "Overcommit: reserve this much memory for a slot. 0 reserves all that it can use."
  type        = number
  default     = 0
}

variable "hypervisor" {
  description = "Demand \"firecracker\" or \"qemu\". Empty takes whichever a host runs."
  type        = string
  default     = ""
  validation {
    condition     = contains(["", "firecracker", "qemu"], var.hypervisor)
    error_message = "The hypervisor must be firecracker, qemu or empty."
  }
}

variable "namespace" {
  description = "The control plane's slot_namespace."
  type        = string
  default     = "default"
}

variable "node_pool" {
  description = "That of the hosts."
  type        = string
  default     = "default"
}

job "pool" {
  id        = "yurt-pool-${var.name}"
  name      = "yurt-pool-${var.name}"
  type      = "batch"
  namespace = var.namespace
  node_pool = var.node_pool

  parameterized {
    payload       = "forbidden"
    meta_optional = ["yurt_awaited"]
  }

  meta {
    yurt_warm     = var.warm
    yurt_warm_max = var.warm_max
  }

  constraint {
    attribute = "${attr.driver.yurt.hypervisor}"
    operator  = "set_contains_any"
    value     = var.hypervisor == "" ? "firecracker,qemu" : var.hypervisor
  }

  group "slot" {
    # Nomad could only replace a sandbox's VM with an empty one.
    restart {
      attempts = 0
      mode     = "fail"
    }
    reschedule {
      attempts  = 0
      unlimited = false
    }
    disconnect {
      replace = false
    }

    # The VM's disk is kept outside the allocation's folder.
    ephemeral_disk {
      size = 10
    }

    task "vm" {
      driver = "yurt"

      config {
        pool       = var.name
        template   = var.template
        hypervisor = var.hypervisor
        vcpus      = var.vcpus
        memory_mb  = var.memory_mb
        disk_mb    = var.disk_mb
        overcommit = var.reserve_mb > 0
      }

      resources {
        # An idle sandbox uses no CPU; a busy one is held to its vCPUs.
        cpu    = 20
        memory = var.reserve_mb > 0 ? var.reserve_mb : var.memory_mb + 64 + 8 * floor(var.memory_mb / 1024)
      }

      # A slot logs nothing, and a collector would cost a process for each.
      logs {
        disabled      = true
        max_files     = 1
        max_file_size = 1
      }
    }
  }
}
