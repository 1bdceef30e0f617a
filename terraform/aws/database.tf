resource "aws_db_subnet_group" "this" {
  name       = var.name
  subnet_ids = local.subnet_ids.control
}

resource "aws_db_parameter_group" "this" {
  name_prefix = "${var.name}-"
  family      = "postgres${var.database.major_version}"

  parameter {
    name         = "rds.force_ssl"
    value        = "1"
    apply_method = "pending-reboot"
  }

  # A replica holds 17, and so may the one that replaces it. The rest are for RDS and operators.
  parameter {
    name         = "max_connections"
    value        = max(200, 2 * 17 * var.control.replicas + 30)
    apply_method = "pending-reboot"
  }

  lifecycle {
    create_before_destroy = true
  }
}

# RDS can keep a password itself, but would change it each week under the running replicas.
ephemeral "random_password" "database" {
  length  = 40
  special = false
}

resource "aws_db_instance" "this" {
  identifier             = var.name
  engine                 = "postgres"
  engine_version         = var.database.major_version
  instance_class         = var.database.instance_class
  parameter_group_name   = aws_db_parameter_group.this.name
  db_subnet_group_name   = aws_db_subnet_group.this.name
  vpc_security_group_ids = [aws_security_group.this["database"].id]
  publicly_accessible    = false
  multi_az               = true

  db_name             = "yurt"
  username            = "yurt"
  password_wo         = ephemeral.random_password.database.result
  password_wo_version = var.database.password_version

  storage_type          = "gp3"
  allocated_storage     = 50
  max_allocated_storage = 1000
  storage_encrypted     = true

  backup_retention_period   = 14
  deletion_protection       = true
  final_snapshot_identifier = "${var.name}-final"
}

resource "aws_secretsmanager_secret_version" "database" {
  secret_id                = local.secret.database
  secret_string_wo         = "postgres://yurt:${ephemeral.random_password.database.result}@${aws_db_instance.this.endpoint}/yurt?sslmode=verify-full"
  secret_string_wo_version = var.database.password_version

  # A new database has a new password.
  lifecycle {
    replace_triggered_by = [aws_db_instance.this.resource_id]
  }
}
