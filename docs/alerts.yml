# Example Prometheus rules. operations.md says what to do about each.
groups:
  - name: crowdrec
    rules:
      - alert: CrowdRecDown
        expr: up{job="crowdrec"} == 0 or absent(up{job="crowdrec"})
        for: 2m
        labels: {severity: page}
      - alert: CrowdRecDatabaseDown
        expr: crowdrec_database_up == 0
        for: 1m
        labels: {severity: page}
      - alert: CrowdRecDatabaseLocked
        expr: crowdrec_database_locked == 1
        for: 1m
        labels: {severity: page}
      - alert: CrowdRecStatusStale
        expr: crowdrec_status_lag_seconds > 30
        for: 1m
        labels: {severity: page}
      - alert: CrowdRecErrors
        expr: sum(rate(crowdrec_request_seconds_count{status=~"5.."}[5m])) / sum(rate(crowdrec_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: page}
      - alert: CrowdRecRedisDown
        expr: crowdrec_redis_up == 0
        for: 5m
        labels: {severity: ticket}
      - alert: CrowdRecProcessesRestarting
        expr: increase(crowdrec_process_restarts_total[1h]) > 2
        labels: {severity: ticket}
      - alert: CrowdRecRefitFailing
        expr: crowdrec_worker_refit_failed == 1
        for: 2h
        labels: {severity: ticket}
      - alert: CrowdRecSnapshotOld
        expr: crowdrec_snapshot_age_seconds > 86400 and crowdrec_pledges_since_snapshot > 1000
        labels: {severity: ticket}
      - alert: CrowdRecSnapshotNotLoaded
        expr: crowdrec_snapshot_current == 0
        for: 5m
        labels: {severity: ticket}
      - alert: CrowdRecErasureOverdue
        expr: crowdrec_erasure_age_seconds > 900
        labels: {severity: ticket}
