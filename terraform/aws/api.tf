# A network balancer passes streams, upgrades, Host and the caller's address on as they
# are. It drops a connection after 350 s of silence, which TCP keep-alives prevent.

locals {
  names = {
    api     = { name = var.api.domain, zone_id = var.api.zone_id }
    preview = { name = "*.${var.preview.domain}", zone_id = var.preview.zone_id }
  }
}

resource "aws_lb" "api" {
  name                             = "${var.name}-api"
  load_balancer_type               = "network"
  subnets                          = local.subnet_ids.public
  security_groups                  = [aws_security_group.this["api-balancer"].id]
  enable_cross_zone_load_balancing = true
  depends_on                       = [aws_internet_gateway.this]
}

resource "aws_lb_target_group" "api" {
  name                 = "${var.name}-api"
  vpc_id               = aws_vpc.this.id
  protocol             = "TLS"
  port                 = 7400
  deregistration_delay = 30

  # A replica that is stopping fails this, and serves on for 15 s.
  health_check {
    protocol            = "HTTPS"
    path                = "/readyz"
    interval            = 5
    timeout             = 2
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }

  target_health_state {
    enable_unhealthy_connection_termination = false
  }
}

resource "aws_lb_listener" "api" {
  load_balancer_arn = aws_lb.api.arn
  protocol          = "TLS"
  port              = 443
  ssl_policy        = "ELBSecurityPolicy-TLS13-1-2-2021-06"
  certificate_arn   = aws_acm_certificate_validation.this["api"].certificate_arn

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.api.arn
  }
}

resource "aws_lb_listener_certificate" "preview" {
  listener_arn    = aws_lb_listener.api.arn
  certificate_arn = aws_acm_certificate_validation.this["preview"].certificate_arn
}

resource "aws_acm_certificate" "this" {
  for_each = local.names

  domain_name       = each.value.name
  validation_method = "DNS"

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_route53_record" "validation" {
  for_each = local.names

  zone_id = each.value.zone_id
  name    = one(aws_acm_certificate.this[each.key].domain_validation_options).resource_record_name
  type    = "CNAME"
  records = [one(aws_acm_certificate.this[each.key].domain_validation_options).resource_record_value]
  ttl     = 300
}

resource "aws_acm_certificate_validation" "this" {
  for_each = local.names

  certificate_arn         = aws_acm_certificate.this[each.key].arn
  validation_record_fqdns = [aws_route53_record.validation[each.key].fqdn]
}

resource "aws_route53_record" "balancer" {
  for_each = local.names

  zone_id = each.value.zone_id
  name    = each.value.name
  type    = "A"

  alias {
    name                   = aws_lb.api.dns_name
    zone_id                = aws_lb.api.zone_id
    evaluate_target_health = false
  }
}
