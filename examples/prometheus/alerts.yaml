# The thresholds suit resources that load at least every 15 minutes.
groups:
  - name: silt
    rules:
      - alert: SiltAbsent
        expr: absent(silt_store_requests_total)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No silt reports any metrics.

      # A load that finds nothing is a success, so a quiet source does not fire this.
      - alert: SiltNoSuccess
        expr: time() - (max by (job, resource) (silt_last_success_timestamp_seconds) > 0) > 2 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource }} has had no success for {{ $value | humanizeDuration }}."

      - alert: SiltNoKnownSuccess
        expr: max by (job, resource) (silt_last_success_timestamp_seconds) == 0
        for: 2h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource }} has never succeeded, or silt cannot reach its bucket."

      - alert: SiltLoadsFailing
        expr: |
          sum by (job, resource) (increase(silt_loads_total{outcome="failed"}[20m])) > 0
          unless sum by (job, resource) (increase(silt_loads_total{outcome!="failed"}[20m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Every load of {{ $labels.resource }} fails; silt status shows the error."

      - alert: SiltRejects
        expr: sum by (job, resource) (increase(silt_rejects_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} has set bad rows aside in the last hour."

      - alert: SiltStreamBehind
        expr: max by (job, resource) (silt_stream_lag_seconds) > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} is {{ $value | humanizeDuration }} behind its source."

      - alert: SiltBacklog
        expr: max by (job, resource) (silt_stream_lag_records) > 1e6
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} has {{ $value | humanize }} records left to read."

      # Keep this well under max_slot_wal_keep_size, and under the database's free disk.
      - alert: SiltRetainedWAL
        expr: max by (job, resource) (silt_retained_wal_bytes) > 10 * 2^30
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.resource }} retains {{ $value | humanize1024 }}B of WAL."

      - alert: SiltSlowCommits
        expr: sum by (job, resource) (rate(silt_commit_seconds_sum[30m])) / sum by (job, resource) (rate(silt_commit_seconds_count[30m])) > 120
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A commit of {{ $labels.resource }} takes {{ $value | humanizeDuration }} on average."

      - alert: SiltConflicts
        expr: sum by (job, resource) (increase(silt_conflicts_total[30m])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} keeps losing commits to another writer."

      - alert: SiltStoreRetries
        expr: sum by (job) (rate(silt_store_retries_total[15m])) / sum by (job) (rate(silt_store_requests_total[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to the store are repeated."
