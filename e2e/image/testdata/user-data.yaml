#cloud-config
# A host's first boot. Having no fleet to join, it also runs the servers.
disable_root: false
ssh_genkeytypes: [ed25519]
write_files:
  - path: /etc/default/yurt-machine
    content: YURT_DATA_DEVICE=/dev/vdb
  - path: /etc/nomad.d/host.hcl
    content: |
      bind_addr = "127.0.0.1"
      log_level = "warn"
      advertise {
        http = "127.0.0.1"
        rpc  = "127.0.0.1"
        serf = "127.0.0.1"
      }
      ports { http = 4656 }
      client {
        enabled = true
        servers = ["127.0.0.1:4647"]
        # An emulated CPU gives no speed of its own.
        cpu_total_compute = 2000
      }
  - path: /etc/nomad-server.hcl
    content: |
      data_dir  = "/var/lib/nomad-server"
      bind_addr = "127.0.0.1"
      log_level = "warn"
      advertise {
        http = "127.0.0.1"
        rpc  = "127.0.0.1"
        serf = "127.0.0.1"
      }
      server {
        enabled          = true
        bootstrap_expect = 1
        heartbeat_grace  = "1h"
      }
  - path: /etc/systemd/system/nomad-server.service
    content: |
      [Unit]
      Before=nomad.service
      [Service]
      Environment=CHECKPOINT_DISABLE=1
      ExecStart=/usr/local/bin/nomad agent -config=/etc/nomad-server.hcl
      ExecStartPost=sh -c 'until curl -s 127.0.0.1:4646/.well-known/jwks.json | grep -q kid; do sleep 2; done'
      KillSignal=SIGINT
      SuccessExitStatus=1
      [Install]
      RequiredBy=nomad.service
  - path: /etc/consul.d/server.hcl
    content: |
      server           = true
      bootstrap_expect = 1
      bind_addr        = "127.0.0.1"
  - path: /etc/vault.d/server.hcl
    content: |
      disable_mlock = false
      storage "file" { path = "/var/lib/vault" }
      listener "tcp" {
        address     = "127.0.0.1:8200"
        tls_disable = true
      }
  # Needs the account, the host volume and the chroot that the real job does.
  - path: /root/gateway.nomad.hcl
    content: |
      job "gateway" {
        type = "batch"
        group "gateway" {
          volume "audit" {
            type   = "host"
            source = "yurt-gateway"
          }
          task "gateway" {
            driver = "exec"
            user   = "yurt-gateway"
            config {
              command = "/usr/lib/yurt/yurt"
              args    = ["--version"]
            }
            volume_mount {
              volume      = "audit"
              destination = "/audit"
            }
          }
        }
      }
  # Later boots are a minute shorter without it.
  - path: /etc/cloud/cloud-init.disabled
    defer: true
runcmd:
  - systemctl enable nomad-server yurt-machine nomad
  - systemctl start nomad
