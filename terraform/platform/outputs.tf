output "mtls_ca_pem" {
  description = "What a load balancer should trust, if the API has no certificate of its own."
  value       = vault_pki_secret_backend_root_cert.mtls.certificate
}
