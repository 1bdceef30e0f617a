# One machine's user data. It says where the secrets are, and holds none.

variable "role" {
  description = "server, control or host."
  type        = string
}

variable "fleet" {
  description = "What every machine knows."
  type = object({
    region        = string
    servers       = list(string)
    vault_host    = string
    client_secret = string
  })
}

variable "server" {
  description = "What only a server knows."
  type = object({
    index         = number
    volume        = string
    unseal_key    = string
    server_secret = string
    vault_secret  = string
  })
  default = null
}

variable "client" {
  description = "What only a host or a control node knows."
  type = object({
    group         = string
    hook          = string
    drain_seconds = number
  })
  default = null
}

locals {
  kind    = var.role == "server" ? "server" : "client"
  values  = merge(var.fleet, var.server, var.client, { role = var.role })
  agents  = { server = ["consul", "nomad", "vault"], client = ["consul", "nomad"] }[local.kind]
  scripts = { server = ["lib", "server", "bootstrap"], client = ["lib", "client", "drain"] }[local.kind]
  units   = { server = ["yurt-boot"], client = ["yurt-boot", "yurt-drain"] }[local.kind]

  files = merge(
    { for agent in local.agents : "/etc/${agent}.d/fleet.hcl" => templatefile("${path.module}/config/${agent}.hcl.tftpl", merge(local.values, { client = var.client })) },
    { for script in local.scripts : "/usr/local/lib/yurt-aws/${script}.sh" => file("${path.module}/scripts/${script}.sh") },
    { for unit in local.units : "/etc/systemd/system/${unit}.service" => templatefile("${path.module}/units/${unit}.service", { kind = local.kind }) },
    {
      "/etc/default/yurt-aws" = join("", [
        for name, value in merge(local.values, { aws_default_region = var.fleet.region }) : "${upper(name)}=${value}\n" if name != "servers"
      ])
    },
  )
}

output "cloud_config" {
  value = "#cloud-config\n${yamlencode({
    write_files = [for path, content in local.files : { path = path, content = content, permissions = endswith(path, ".sh") ? "0755" : "0644" }]
    # They wait for other machines, which cloud-init should not.
    runcmd = [["systemctl", "daemon-reload"], concat(["systemctl", "enable", "--now", "--no-block"], local.units)]
  })}"
}
