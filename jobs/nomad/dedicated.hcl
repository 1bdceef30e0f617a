# For a Nomad client that runs nothing but Yurt.

client {
  options = {
    "driver.allowlist"     = "yurt,exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
  }

  # All that the services see of the machine. Nomad would otherwise copy /usr for each.
  chroot_env {
    "/usr/lib/yurt"                      = "/usr/lib/yurt"
    "/etc/ssl/certs/ca-certificates.crt" = "/etc/ssl/certs/ca-certificates.crt"
    "/etc/resolv.conf"                   = "/etc/resolv.conf"
    "/run/systemd/resolve"               = "/run/systemd/resolve"
    "/run/resolvconf"                    = "/run/resolvconf"
    "/etc/hosts"                         = "/etc/hosts"
    "/etc/passwd"                        = "/etc/passwd"
    "/etc/group"                         = "/etc/group"
  }

  reserved {
    memory = 1024
  }
}
