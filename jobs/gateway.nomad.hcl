# Each host's gateway, which carries every byte into and out of its guests.
#
#   nomad job run -var vault_address=https://vault.example.net:8200 jobs/gateway.nomad.hcl

variable "namespace" {
  description = "As given to the Terraform module."
  type        = string
  default     = "default"
}

variable "node_pool" {
  description = "That of the hosts."
  type        = string
  default     = "default"
}

variable "vault_address" {
  description = "As https://HOST:PORT."
  type        = string
}

variable "cluster_ca" {
  description = "The PEM authority of Vault's and Consul's certificates, if the system does not trust it."
  type        = string
  default     = ""
}

variable "release" {
  description = "Any text. A change restarts the service, from the package that its machine then has."
  type        = string
  default     = ""
}

variable "archive_url" {
  description = "A release archive to run, in place of the installed package."
  type        = string
  default     = ""
}

variable "archive_sha256" {
  description = "The archive's checksum, which archive_url needs."
  type        = string
  default     = ""
}

variable "upstream_ca" {
  description = "PEM roots to trust for origins and registries, beside the system's."
  type        = string
  default     = ""
}

variable "gateway_args" {
  description = "More flags of `yurt serve gateway`, such as --allow-private."
  type        = list(string)
  default     = []
}

variable "gateway_memory_mb" {
  description = "Its limit."
  type        = number
  default     = 2048
}

variable "hosts_at_once" {
  description = "How many hosts an update restarts it on together."
  type        = number
  default     = 1
}

job "yurt-gateway" {
  type      = "system"
  namespace = var.namespace
  node_pool = var.node_pool
  # Above the slots', which could otherwise fill a new host first.
  priority = 90

  meta {
    release = var.release
  }

  update {
    max_parallel     = var.hosts_at_once
    min_healthy_time = "5s"
  }

  group "gateway" {
    network {
      port "gateway" {
        static = 7402
      }

      # The host's service registers this in Consul.
      port "metrics" {
        static = 7412
      }
    }

    # Only hosts have these, so the job needs no constraint.
    volume "sockets" {
      type   = "host"
      source = "yurt-sockets"
    }

    volume "gateway" {
      type   = "host"
      source = "yurt-gateway"
    }

    # A host that has only lost touch with Nomad keeps its services.
    disconnect {
      lost_after = "72h"
      replace    = false
    }

    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    task "gateway" {
      driver = "exec"
      user   = "yurt-gateway"

      config {
        command = var.archive_url == "" ? "/usr/lib/yurt/yurt" : "local/yurt/yurt"
        args = concat(
          ["serve", "gateway", "--name", "${node.unique.name}", "--listen", "${NOMAD_ADDR_gateway}"],
          ["--metrics-listen", "${NOMAD_ADDR_metrics}"],
          ["--workload-identity", "/secrets/nomad_login.jwt", "--tls-dir", "/secrets/tls"],
          ["--data-dir", "/var/lib/yurt-gateway"],
          ["--own-ports", "4646,4647,4648,7400,7401,7402,7410,7411,7412,8200,8201,8300,8301,8302,8500,8501"],
          var.upstream_ca == "" ? [] : ["--upstream-ca", "/local/upstream-ca.pem"],
          var.gateway_args,
        )
      }

      dynamic "artifact" {
        for_each = compact([var.archive_url])
        content {
          source = artifact.value
          options {
            checksum = "sha256:${var.archive_sha256}"
          }
        }
      }

      # The service logs in to Vault itself. Under a vault block, Nomad would fail it for
      # good if Vault were down when it started.
      identity {
        name = "login"
        aud  = ["vault.io"]
        ttl  = "1h"
        file = true
      }

      env {
        VAULT_ADDR   = var.vault_address
        VAULT_CACERT = var.cluster_ca == "" ? "" : "/local/cluster-ca.pem"
      }

      dynamic "template" {
        for_each = { for name, text in { cluster-ca = var.cluster_ca, upstream-ca = var.upstream_ca } : name => text if text != "" }
        content {
          destination = "local/${template.key}.pem"
          data        = template.value
        }
      }

      volume_mount {
        volume      = "sockets"
        destination = "/run/yurt"
      }

      volume_mount {
        volume      = "gateway"
        destination = "/var/lib/yurt-gateway"
      }

      resources {
        cpu    = 500
        memory = var.gateway_memory_mb
      }
    }
  }
}
