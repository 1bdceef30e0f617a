# Each host's service, which takes claims, publishes capacity and stores snapshots.
#
#   nomad job run -var vault_address=https://vault.example.net:8200 \
#     -var storage=s3://BUCKET/PREFIX -var s3_endpoint=https://s3.example.net jobs/host.nomad.hcl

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

variable "consul_address" {
  description = "The Consul agent of the same machine."
  type        = string
  default     = "http://127.0.0.1:8500"
}

variable "storage" {
  description = "As s3://BUCKET/PREFIX."
  type        = string
  validation {
    condition     = substr(var.storage, 0, 5) == "s3://"
    error_message = "The storage must start with s3://, since every host has to read it."
  }
}

variable "s3_endpoint" {
  description = "As https://HOST[:PORT]."
  type        = string
}

variable "s3_region" {
  description = "The bucket's, if the endpoint does not say."
  type        = string
  default     = ""
}

variable "s3_instance_role" {
  description = "Use the machine's AWS role, in place of keys from Vault."
  type        = bool
  default     = false
}

variable "host_args" {
  description = "More flags of `yurt serve host`."
  type        = list(string)
  default     = []
}

variable "host_memory_mb" {
  description = "Its limit."
  type        = number
  default     = 1024
}

variable "hosts_at_once" {
  description = "How many hosts an update restarts it on together."
  type        = number
  default     = 1
}

job "yurt-host" {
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

  group "host" {
    network {
      port "host" {
        static = 7401
      }

      # The service registers this in Consul itself, and the gateway's too.
      port "metrics" {
        static = 7411
      }
    }

    # Only hosts have this, so the job needs no constraint.
    volume "sockets" {
      type   = "host"
      source = "yurt-sockets"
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

    task "host" {
      driver = "exec"
      user   = "yurt-host"

      config {
        command = var.archive_url == "" ? "/usr/lib/yurt/yurt" : "local/yurt/yurt"
        args = concat(
          ["serve", "host", "--name", "${node.unique.name}", "--listen", "${NOMAD_ADDR_host}"],
          ["--metrics-listen", "${NOMAD_ADDR_metrics}", "--gateway-metrics", "${NOMAD_IP_metrics}:7412"],
          ["--workload-identity", "/secrets/nomad_login.jwt", "--tls-dir", "/secrets/tls"],
          ["--gateway", "${NOMAD_IP_host}:7402", "--storage", var.storage, "--s3-endpoint", var.s3_endpoint, "--s3-region", var.s3_region],
          var.s3_instance_role ? ["--s3-instance-role"] : [],
          var.host_args,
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
        VAULT_ADDR       = var.vault_address
        VAULT_CACERT     = var.cluster_ca == "" ? "" : "/local/cluster-ca.pem"
        CONSUL_HTTP_ADDR = var.consul_address
        CONSUL_CACERT    = var.cluster_ca == "" ? "" : "/local/cluster-ca.pem"
      }

      dynamic "template" {
        for_each = { for name, text in { cluster-ca = var.cluster_ca } : name => text if text != "" }
        content {
          destination = "local/${template.key}.pem"
          data        = template.value
        }
      }

      volume_mount {
        volume      = "sockets"
        destination = "/run/yurt"
      }

      resources {
        cpu    = 500
        memory = var.host_memory_mb
      }
    }
  }
}
