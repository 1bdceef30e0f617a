variable "debian_image" {
  description = "A URL or path of Debian 12 with cloud-init. The generic image has drivers for real hardware."
  type        = string
  default     = "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-generic-amd64.qcow2"
}

variable "debian_image_checksum" {
  description = "sha512:HEX, or file:URL for a list of checksums."
  type        = string
  default     = "file:https://cloud.debian.org/images/cloud/bookworm/latest/SHA512SUMS"
}

variable "accelerator" {
  description = "kvm, or tcg to emulate."
  type        = string
  default     = "kvm"
}

variable "cpus" {
  type    = number
  default = 2
}

variable "format" {
  description = "qcow2, or raw for writing to a disk."
  type        = string
  default     = "qcow2"
}

variable "output_dir" {
  description = "A new directory for the image."
  type        = string
  default     = "yurt-image"
}

locals {
  password = uuidv4()
}

source "qemu" "host" {
  iso_url          = var.debian_image
  iso_checksum     = var.debian_image_checksum
  disk_image       = true
  disk_size        = "16G"
  disk_discard     = "unmap"
  disk_cache       = "unsafe"
  skip_compaction  = true
  format           = var.format
  output_directory = var.output_dir
  vm_name          = "yurt.${var.format}"

  accelerator = var.accelerator
  cpus        = var.cpus
  memory      = 2048
  headless    = true
  boot_wait   = "1s"

  http_directory    = "${path.root}/seed"
  http_bind_address = "127.0.0.1"
  qemuargs = [
    ["-smbios", "type=1,serial=ds=nocloud-net;s=http://10.0.2.2:{{ .HTTPPort }}/,sku=${bcrypt(local.password)}"],
    # Packer's own would forward the port on every address.
    ["-netdev", "user,id=user.0,hostfwd=tcp:127.0.0.1:{{ .SSHHostPort }}-:22"],
    ["-serial", "file:${var.output_dir}/console.log"],
  ]

  ssh_username           = "packer"
  ssh_password           = local.password
  ssh_timeout            = "30m"
  ssh_handshake_attempts = 1000
  shutdown_command       = "sudo sh -c 'sh ${local.upload}/seal.sh && systemctl poweroff'"
  shutdown_timeout       = "15m"
}
