# One address for whichever of Vault's servers are unsealed. TLS passes through.

resource "aws_lb" "vault" {
  name                             = "${var.name}-vault"
  load_balancer_type               = "network"
  internal                         = true
  subnets                          = local.subnet_ids.host
  security_groups                  = [aws_security_group.this["vault-balancer"].id]
  enable_cross_zone_load_balancing = true
}

resource "aws_lb_target_group" "vault" {
  name     = "${var.name}-vault"
  vpc_id   = aws_vpc.this.id
  protocol = "TCP"
  port     = 8200
  # Vault binds the control plane's token to its subnets.
  preserve_client_ip = true

  health_check {
    protocol            = "HTTPS"
    path                = "/v1/sys/health?standbyok=true"
    interval            = 5
    timeout             = 2
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_target_group_attachment" "vault" {
  count = 3

  target_group_arn = aws_lb_target_group.vault.arn
  target_id        = aws_instance.server[count.index].id
}

resource "aws_lb_listener" "vault" {
  load_balancer_arn = aws_lb.vault.arn
  protocol          = "TCP"
  port              = 8200

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.vault.arn
  }
}
