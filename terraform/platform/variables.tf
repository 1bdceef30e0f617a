variable "namespace" {
  description = "The Nomad namespace of Yurt's jobs. Whoever can run a job there can have their Vault tokens."
  type        = string
  default     = "default"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9-]{1,128}$", var.namespace))
    error_message = "A Nomad namespace is letters, digits and dashes."
  }
}

variable "nomad_auth_mount" {
  description = "The JWT auth method that takes Nomad's workload identities."
  type        = string
  default     = "jwt-nomad"
  nullable    = false
}

variable "nomad_jwks_url" {
  description = "Where Vault gets Nomad's keys, as https://NOMAD/.well-known/jwks.json. Leave it out if nomad_auth_mount exists."
  type        = string
  default     = null
}

variable "nomad_ca_pem" {
  description = "The authority of the certificate at nomad_jwks_url, if the system does not trust it."
  type        = string
  default     = null
}

variable "control_cidrs" {
  description = "The only addresses, as Vault sees them, from which the control plane's token can be had or used."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for cidr in var.control_cidrs : can(cidrhost(cidr, 0))])
    error_message = "Give ranges such as 10.0.8.0/24."
  }
}

variable "certificate_ttl" {
  description = "The life of the services' mTLS certificates, such as 90s, 30m or 168h."
  type        = string
  default     = "168h"
  nullable    = false

  validation {
    condition     = can(regex("^[1-9][0-9]*[smh]?$", var.certificate_ttl))
    error_message = "Give a whole number and then s, m or h."
  }
}

variable "mounts" {
  description = "Where in Vault the engines go. Give `yurt serve` and `yurt vault` the same."
  type = object({
    credentials = optional(string, "yurt-credentials")
    auth        = optional(string, "yurt-sandboxes")
    transit     = optional(string, "yurt-grants")
    pki         = optional(string, "yurt-egress")
    mtls        = optional(string, "yurt-mtls")
    services    = optional(string, "yurt-services")
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for mount in var.mounts : can(regex("^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*$", mount))])
    error_message = "A mount must be letters, digits, - and _, with slashes only between parts."
  }
}

# The secrets below are in neither the plan nor the state, so Terraform cannot tell
# when one has changed.

variable "secrets_version" {
  description = "Raise this to write the secrets again. Give all of them each time: one that is left out is removed."
  type        = number
  default     = 1
  nullable    = false
}

variable "database_url" {
  description = "PostgreSQL's address, with its password."
  type        = string
  nullable    = false
  sensitive   = true
  ephemeral   = true

  validation {
    condition     = can(regex("^postgres(ql)?://", var.database_url))
    error_message = "The database's address must start with postgres://."
  }
}

variable "api_certificate" {
  description = "The API's PEM chain and key. Without it, a replica serves under its mTLS certificate."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

variable "upstream_proxy" {
  description = "The URL of a proxy through which gateways and image pulls reach the internet."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

variable "s3_access_key" {
  description = "The hosts' key to the store, unless they use an instance role."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

variable "s3_secret_key" {
  description = "The secret of s3_access_key."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true

  validation {
    condition     = (var.s3_access_key == null) == (var.s3_secret_key == null)
    error_message = "Give both s3_access_key and s3_secret_key, or neither."
  }
}
