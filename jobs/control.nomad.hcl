# The control plane. Each replica serves HTTPS on port 7400 of a machine of its own.
#
#   nomad job run -var vault_address=https://vault.example.net:8200 jobs/control.nomad.hcl
#
# Its identity needs the policy in nomad/control.policy.hcl.

variable "namespace" {
  description = "As given to the Terraform module."
  type        = string
  default     = "default"
}

variable "node_pool" {
  description = "Where its replicas run."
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

variable "upstream_ca" {
  description = "PEM roots to trust for origins and registries, beside the system's."
  type        = string
  default     = ""
}

variable "replicas" {
  description = "Each holds 17 connections to PostgreSQL."
  type        = number
  default     = 2
}

variable "slot_namespace" {
  description = "The namespace of pools and slots, if not its own."
  type        = string
  default     = ""
}

variable "slot_node_pool" {
  description = "The node pool of the hosts, if not its own."
  type        = string
  default     = ""
}

variable "preview_url" {
  description = "Exposed ports are at PORT-ID under this, such as https://preview.example.net."
  type        = string
  default     = ""
}

variable "control_user" {
  description = "An account of its machines. The package makes this one."
  type        = string
  default     = "yurt-control"
}

variable "control_args" {
  description = "More flags of `yurt serve control`, such as --lease."
  type        = list(string)
  default     = []
}

variable "control_memory_mb" {
  description = "Its limit."
  type        = number
  default     = 1024
}

job "yurt-control" {
  type      = "service"
  namespace = var.namespace
  node_pool = var.node_pool
  priority  = 90

  meta {
    release = var.release
  }

  update {
    max_parallel     = 1
    min_healthy_time = "10s"
    auto_revert      = true
  }

  group "control" {
    count = var.replicas

    network {
      port "control" {
        static = 7400
      }

      # The service registers this in Consul itself.
      port "metrics" {
        static = 7410
      }
    }

    service {
      name     = "yurt-api"
      provider = "nomad"
      port     = "control"

      # This holds back an update. It has no check_restart, since a restart mends no outage.
      check {
        type            = "http"
        protocol        = "https"
        path            = "/readyz"
        tls_skip_verify = true
        interval        = "2s"
        timeout         = "2s"
      }
    }

    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    task "control" {
      driver = "exec"
      user   = var.control_user

      # Longer than --shutdown-delay.
      kill_timeout = "25s"

      identity {
        env = true
      }

      config {
        command = var.archive_url == "" ? "/usr/lib/yurt/yurt" : "local/yurt/yurt"
        args = concat(
          ["serve", "control", "--name", "${node.unique.name}", "--listen", "${NOMAD_ADDR_control}"],
          ["--metrics-listen", "${NOMAD_ADDR_metrics}"],
          ["--workload-identity", "/secrets/nomad_login.jwt", "--tls-dir", "/secrets/tls"],
          ["--nomad-namespace", compact([var.slot_namespace, var.namespace])[0], "--nomad-node-pool", compact([var.slot_node_pool, var.node_pool])[0]],
          ["--api-certificate", "/secrets/tls/identity.pem", "--preview-url", var.preview_url, "--shutdown-delay", "15s"],
          ["--own-ports", "4646,4647,4648,7400,7401,7402,7410,7411,7412,8200,8201,8300,8301,8302,8500,8501"],
          var.upstream_ca == "" ? [] : ["--upstream-ca", "/local/upstream-ca.pem"],
          var.control_args,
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
        NOMAD_ADDR       = "unix:///secrets/api.sock"
        CONSUL_HTTP_ADDR = var.consul_address
        CONSUL_CACERT    = var.cluster_ca == "" ? "" : "/local/cluster-ca.pem"
      }

      dynamic "template" {
        for_each = { for name, text in { cluster-ca = var.cluster_ca, upstream-ca = var.upstream_ca } : name => text if text != "" }
        content {
          destination = "local/${template.key}.pem"
          data        = template.value
        }
      }

      resources {
        cpu    = 500
        memory = var.control_memory_mb
      }
    }
  }
}
