# One image for a fleet's hosts and servers.
#
#   packer init packer
#   packer build -only=amazon-ebs.host -var deb=dist/yurt_0.1.0_amd64.deb -var region=us-east-1 packer
#   packer build -only=qemu.host -var deb=dist/yurt_0.1.0_amd64.deb packer

variable "deb" {
  description = "The package that `make dist` builds."
  type        = string
}

variable "programs_dir" {
  description = "A directory with any of firecracker, jailer, nomad, consul and vault, to take in place of those in releases.txt."
  type        = string
  default     = ""
}

variable "environment" {
  description = "Variables for provision.sh, such as YURT_DEBIAN_MIRROR or https_proxy."
  type        = map(string)
  default     = {}
}

locals {
  name   = "yurt-${formatdate("YYYYMMDD-hhmmss", timestamp())}"
  upload = "/var/tmp/yurt-packer"
}

build {
  sources = ["source.amazon-ebs.host", "source.qemu.host"]

  provisioner "shell" {
    inline = [
      # 2 means that it finished with warnings.
      "sudo cloud-init status --wait --long || [ $? = 2 ]",
      "mkdir -p ${local.upload}/programs",
    ]
  }

  provisioner "file" {
    sources     = [for name in ["provision.sh", "seal.sh", "releases.txt", "files"] : "${path.root}/${name}"]
    destination = "${local.upload}/"
  }

  provisioner "file" {
    source      = var.deb
    destination = "${local.upload}/yurt.deb"
  }

  dynamic "provisioner" {
    labels   = ["file"]
    for_each = compact([var.programs_dir])
    content {
      source      = "${provisioner.value}/"
      destination = "${local.upload}/programs"
    }
  }

  provisioner "shell" {
    environment_vars = [for name, value in var.environment : "${name}=${value}"]
    execute_command  = "sudo env {{ .Vars }} sh -e {{ .Path }}"
    inline           = ["sh ${local.upload}/provision.sh ${local.upload}/yurt.deb"]
  }

  # QEMU's machine is sealed by its shutdown_command, which needs the account that this removes.
  provisioner "shell" {
    only   = ["amazon-ebs.host"]
    inline = ["sudo sh ${local.upload}/seal.sh"]
  }
}
