variable "region" {
  description = "Where the AMI is built and kept. Empty takes it from the AWS configuration."
  type        = string
  default     = ""
}

variable "subnet_id" {
  description = "A public subnet for the build's instance. Empty takes one of the default VPC."
  type        = string
  default     = ""
}

variable "ssh_cidrs" {
  description = "Who can reach that instance's SSH port while it lasts."
  type        = list(string)
  default     = ["0.0.0.0/0"]
}

source "amazon-ebs" "host" {
  ami_name        = local.name
  ami_description = "A host or server of a Yurt fleet"
  ena_support     = true
  tags            = { Name = local.name }

  source_ami_filter {
    # Debian's account.
    owners      = ["136693071363"]
    most_recent = true
    filters = {
      name                = "debian-12-amd64-*"
      root-device-type    = "ebs"
      virtualization-type = "hvm"
    }
  }

  # The build boots no guest, so it needs no KVM.
  instance_type                         = "m6i.large"
  region                                = var.region
  subnet_id                             = var.subnet_id
  associate_public_ip_address           = true
  temporary_security_group_source_cidrs = var.ssh_cidrs
  ssh_username                          = "admin"

  launch_block_device_mappings {
    device_name           = "/dev/xvda"
    volume_type           = "gp3"
    volume_size           = 16
    iops                  = 3000
    throughput            = 125
    encrypted             = true
    delete_on_termination = true
  }
}
