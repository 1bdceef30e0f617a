# Scrapes a fleet's services, which register themselves in Consul. docs/monitoring.md has the rest.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: yurt
    consul_sd_configs:
      - server: 127.0.0.1:8500
        # A token with the policy yurt-prometheus.
        authorization:
          credentials_file: consul-token
        services: [yurt-metrics-control, yurt-metrics-host, yurt-metrics-gateway, yurt-metrics-driver]
    relabel_configs:
      # The alerts expect the jobs yurt-control, yurt-host, yurt-gateway and yurt-driver.
      - source_labels: [__meta_consul_service]
        regex: yurt-metrics-(.+)
        replacement: yurt-$1
        target_label: job
      - source_labels: [__meta_consul_node]
        target_label: instance
      - source_labels: [__meta_consul_service_metadata_metrics_path]
        target_label: __metrics_path__
