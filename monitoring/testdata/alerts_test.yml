rule_files: [../alerts.yml]

tests:
  - name: a fleet that is well, or has only blips
    interval: 1m
    input_series:
      - {series: 'yurt_leader{instance="a"}', values: 1x10 0x20}
      - {series: 'yurt_leader{instance="b"}', values: 0x11 1x19}
      - {series: 'up{job="yurt-host"}', values: 1x10 0 1x20}
      - {series: 'up{job="another"}', values: 0x30}
      - {series: 'yurt_ready{job="yurt-gateway"}', values: 1x10 0 1x20}
      - {series: 'yurt_dependency_up{dependency="vault"}', values: 1x10 0 1x20}
      - {series: 'yurt_hosts{state="lost"}', values: 0x30}
      - {series: 'yurt_hosts{state="ready"}', values: 2x30}
      - {series: 'yurt_requests_total{job="yurt-control",status="200"}', values: 0+96x30}
      - {series: 'yurt_requests_total{job="yurt-control",status="503"}', values: 0+4x30}
      - {series: 'yurt_requests_total{job="yurt-control",status="502"}', values: 0+50x30}
      - {series: 'yurt_requests_total{job="yurt-host",status="503"}', values: 0+100x30}
      - {series: 'yurt_pool_problem{pool="base"}', values: 0x30}
      - {series: 'yurt_pool_slots{pool="base",state="warm"}', values: 0x5 2x25}
      - {series: 'yurt_pool_target_slots{pool="base"}', values: 2x30}
      - {series: 'yurt_pool_slots{pool="cold",state="warm"}', values: 0x30}
      - {series: 'yurt_pool_target_slots{pool="cold"}', values: 0x30}
      - {series: 'yurt_snapshot_transfer_failures_total{direction="upload"}', values: 0x5 1x25}
      - {series: yurt_audit_dropped_total, values: 7x30}
      - {series: 'yurt_disk_free_bytes{filesystem="data"}', values: 11x30}
      - {series: 'yurt_disk_size_bytes{filesystem="data"}', values: 100x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: a fleet with every fault
    interval: 1m
    input_series:
      - {series: 'yurt_leader{instance="a"}', values: 0x30}
      - {series: 'up{job="yurt-host",instance="a"}', values: 0x30}
      - {series: 'yurt_ready{job="yurt-gateway",instance="a"}', values: 0x30}
      - {series: 'yurt_dependency_up{dependency="vault",instance="a"}', values: 0x30}
      - {series: 'yurt_dependency_up{dependency="vault",instance="b"}', values: 0x30}
      - {series: 'yurt_hosts{state="lost"}', values: 1x30}
      - {series: 'yurt_requests_total{job="yurt-control",status="200"}', values: 0+94x30}
      - {series: 'yurt_requests_total{job="yurt-control",status="503"}', values: 0+6x30}
      - {series: 'yurt_pool_problem{pool="broken"}', values: 1x30}
      - {series: 'yurt_pool_slots{pool="base",state="warm"}', values: 0x30}
      - {series: 'yurt_pool_target_slots{pool="base"}', values: 2x30}
      - {series: 'yurt_snapshot_transfer_failures_total{direction="upload",instance="a"}', values: 0+1x30}
      - {series: yurt_audit_dropped_total, values: 0x20 1x10}
      - {series: 'yurt_disk_free_bytes{filesystem="data",instance="a"}', values: 9x30}
      - {series: 'yurt_disk_size_bytes{filesystem="data",instance="a"}', values: 100x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="YurtNoLeader"}', value: 1}
          - {labels: '{alertname="YurtServiceDown"}', value: 1}
          - {labels: '{alertname="YurtServiceNotReady"}', value: 1}
          - {labels: '{alertname="YurtDependencyDown"}', value: 1}
          - {labels: '{alertname="YurtHostLost"}', value: 1}
          - {labels: '{alertname="YurtRequestsFailing"}', value: 1}
          - {labels: '{alertname="YurtPoolCannotFill"}', value: 2}
          - {labels: '{alertname="YurtSnapshotsFailing"}', value: 1}
          - {labels: '{alertname="YurtDiskAlmostFull"}', value: 1}
          - {labels: '{alertname="YurtAuditEventsDropped"}', value: 1}
    alert_rule_test:
      - alertname: YurtDependencyDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {dependency: vault, severity: warning}
            exp_annotations:
              summary: vault is not answering 2 of Yurt's processes.
              action: Bring it back, or unseal it. Yurt recovers unaided; docs/operations.md says what works meanwhile.
