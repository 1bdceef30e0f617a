variable "name" {
  description = "Starts the name of each resource."
  type        = string
  default     = "yurt"

  validation {
    condition     = can(regex("^[a-z](-?[a-z0-9])*$", var.name)) && length(var.name) <= 20
    error_message = "The name must be at most 20 lower-case letters, digits and single dashes, and start with a letter."
  }
}

variable "ami" {
  description = "The image that Packer built."
  type        = string

  validation {
    condition     = can(regex("^ami-[0-9a-f]+$", var.ami))
    error_message = "Give the image's id, which starts with ami-."
  }
}

variable "zones" {
  description = "Three availability zones that offer the instance types."
  type        = list(string)

  validation {
    condition     = length(var.zones) == 3 && length(distinct(var.zones)) == 3
    error_message = "Give three different zones."
  }
}

variable "cidr" {
  description = "The addresses of the new VPC."
  type        = string
  default     = "10.40.0.0/16"

  validation {
    condition     = can(cidrnetmask(var.cidr)) && can(regex("/(1[6-9]|20)$", var.cidr))
    error_message = "Give an IPv4 range between a /16 and a /20."
  }
}

variable "api" {
  description = "The API's host name, and the public Route 53 zone that it is in."
  type        = object({ domain = string, zone_id = string })
}

variable "preview" {
  description = "The domain under which sandboxes' ports are shown, and its zone. Use a registrable domain that serves nothing else."
  type        = object({ domain = string, zone_id = string })

  validation {
    condition     = !strcontains(var.preview.domain, "*") && !endswith(".${var.api.domain}", ".${var.preview.domain}")
    error_message = "Give a domain with no *, and that the API is not under."
  }
}

variable "allowed_cidrs" {
  description = "Who can reach the API and the previews. [\"0.0.0.0/0\"] is everyone."
  type        = set(string)

  validation {
    condition     = length(var.allowed_cidrs) > 0 && alltrue([for cidr in var.allowed_cidrs : can(cidrnetmask(cidr))])
    error_message = "Give one or more IPv4 ranges."
  }
}

variable "ssh_public_key" {
  description = "The operator's key, for the account admin. SSH is reached only through EC2 Instance Connect."
  type        = string
}

variable "servers" {
  description = "The three machines that run Nomad's, Consul's and Vault's servers."
  type = object({
    instance_type = optional(string, "m6i.large")
    volume_gb     = optional(number, 50)
  })
  default = {}
}

variable "control" {
  description = "The control plane's machines, one for each replica."
  type = object({
    instance_type = optional(string, "c6i.large")
    replicas      = optional(number, 2)
  })
  default = {}

  validation {
    condition     = var.control.replicas >= 1
    error_message = "The control plane needs a replica."
  }
}

variable "hosts" {
  description = "The machines that run sandboxes. Their type must have KVM, and a local NVMe disk or else a large root_gb."
  type = object({
    instance_type = optional(string, "m6id.metal")
    min           = optional(number, 2)
    max           = optional(number, 10)
    root_gb       = optional(number, 50)
  })
  default = {}

  validation {
    condition     = var.hosts.min >= 0 && var.hosts.min <= var.hosts.max
    error_message = "The least number of hosts must be between 0 and the most."
  }
}

variable "drain_seconds" {
  description = "How long a machine has to move its work before Nomad stops what is left."
  type        = number
  default     = 1800

  validation {
    condition     = var.drain_seconds >= 60 && var.drain_seconds <= 6900 && floor(var.drain_seconds) == var.drain_seconds
    error_message = "Give a whole number from 60 to 6900: a lifecycle hook waits two hours at most."
  }
}

variable "database" {
  description = "PostgreSQL. Raise password_version for a new password, and then the platform module's secrets_version."
  type = object({
    instance_class   = optional(string, "db.m6g.large")
    major_version    = optional(number, 17)
    password_version = optional(number, 1)
  })
  default = {}
}
