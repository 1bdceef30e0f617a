groups:
  - name: yurt
    rules:
      - alert: YurtNoLeader
        expr: absent(yurt_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of the control plane leads, so pools do not refill.
          action: Check the job yurt-control, and PostgreSQL. With either down for two minutes, every guest's network closes.

      - alert: YurtServiceDown
        expr: up{job=~"yurt-.+"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} cannot be scraped."
          action: Read its allocation's log, or Nomad's for the driver, which is scraped through the host service.

      - alert: YurtServiceNotReady
        expr: yurt_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} runs, but cannot serve."
          action: Ask its /readyz, which names what is missing.

      - alert: YurtDependencyDown
        expr: count by (dependency) (yurt_dependency_up == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dependency }} is not answering {{ $value }} of Yurt's processes."
          action: Bring it back, or unseal it. Yurt recovers unaided; docs/operations.md says what works meanwhile.

      - alert: YurtHostLost
        expr: max(yurt_hosts{state="lost"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Lost hosts, whose sandboxes have failed: {{ $value }}."
          action: "`yurt host ls` names them. Bring each back, or wake its sandboxes elsewhere and remove it from Consul."

      # A 502 or a 507 is a guest's doing.
      - alert: YurtRequestsFailing
        expr: |
          sum(rate(yurt_requests_total{job="yurt-control", status=~"500|503"}[5m]))
            > 0.05 * sum(rate(yurt_requests_total{job="yurt-control"}[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of the API's requests fail on Yurt's side.
          action: Find the operation in yurt_requests_total, and the code and the cause in the control plane's log. For no_capacity, add hosts.

      - alert: YurtPoolCannotFill
        expr: |
          max by (pool) (yurt_pool_problem) == 1
            or max by (pool) (yurt_pool_slots{state="warm"}) == 0 and max by (pool) (yurt_pool_target_slots) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has a problem or nothing warm, so its creates wait.
          action: "`yurt pool ls` gives the cause. Add hosts or mend its job; if it has no problem, raise its warm target."

      - alert: YurtSnapshotsFailing
        expr: increase(yurt_snapshot_transfer_failures_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Snapshots on {{ $labels.instance }} keep failing to {{ $labels.direction }}."
          action: The host service's log has the store's answer. Check the store's keys and its room.

      - alert: YurtDiskAlmostFull
        expr: yurt_disk_free_bytes / yurt_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.filesystem }} file system of {{ $labels.instance }} has under 10% free."
          action: Free space, grow the disk or drain the host. With 256 MiB left it takes no more sandboxes.

      - alert: YurtAuditEventsDropped
        expr: increase(yurt_audit_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The gateway on {{ $labels.instance }} has dropped audit events."
          action: Check that its disk has room, and that a replica leads and reaches it. A guest that floods its own share also does this.
