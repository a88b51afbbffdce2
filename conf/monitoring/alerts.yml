# Prometheus alert rules: name this file under rule_files. KeycapDown expects the job "keycap".
groups:
  - name: keycap-service
    rules:
      - alert: KeycapDown
        expr: up{job="keycap"} == 0 or absent(up{job="keycap"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape keycap
          description: See whether keycap runs, and whether its admin address and token match the scrape job.

      - alert: KeycapNotReady
        expr: keycap_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: keycap reaches no Redis
          description: Every request fails. keycap's log gives the reason.

      - alert: KeycapShardDown
        expr: keycap_backend_up == 0 and on (job, instance) keycap_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis at {{ $labels.node }} does not answer
          description: Requests for this shard's keys fail, and the other shards are served.

      - alert: KeycapRequestsFailing
        expr: |
          sum without (kind) (rate(keycap_errors_total{kind=~"overloaded|unavailable|indoubt"}[5m]))
            / rate(keycap_requests_total[5m]) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail"
          description: keycap is overloaded or losing Redis. keycap_errors_total says which.

      - alert: KeycapWritesInDoubt
        expr: increase(keycap_errors_total{kind="indoubt"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Replies to writes were lost
          description: Those writes may or may not have run, and keycap does not repeat them.

      - alert: KeycapSplitKeyErrors
        expr: increase(keycap_errors_total{kind="splitkey"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Commands on split keys fail
          description: A command that split keys lack is in use, or a piece is missing.

      - alert: KeycapSlow
        expr: histogram_quantile(0.99, rate(keycap_request_duration_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile of latency is {{ $value | humanizeDuration }}
          description: Look at KEYCAP TOP for heavy keys, and at Redis's SLOWLOG.

      - alert: KeycapBuffersFilling
        expr: keycap_buffered_bytes / keycap_buffered_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Buffers hold {{ $value | humanizePercentage }} of limits.memory
          description: Clients read slowly or Redis is slow. Large requests will soon get OVERLOADED.

      - alert: KeycapClientsEvicted
        expr: increase(keycap_clients_evicted_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Clients were disconnected to free memory
          description: keycap's log names them.

      - alert: KeycapClientsNearLimit
        expr: keycap_clients / keycap_clients_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Clients are at {{ $value | humanizePercentage }} of the limit
          description: Look for a connection leak, or raise limits.clients.

      - alert: KeycapShardMemoryHigh
        expr: keycap_backend_memory_used_bytes / (keycap_backend_memory_limit_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis at {{ $labels.node }} uses {{ $value | humanizePercentage }} of maxmemory
          description: That is normal for a cache that evicts. Elsewhere, keycap scan shows what fills it.

      - alert: KeycapReloadFailed
        expr: keycap_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last reload failed
          description: The earlier rules are in force, and a restart may fail. Run keycap check on the file.

  - name: keycap-budgets
    rules:
      - alert: KeycapRefusing
        expr: rate(keycap_verdicts_total{verdict=~"write_refused|read_refused"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rule "{{ $labels.rule }}" keeps refusing commands
          description: KEYCAP TOP and the dashboard name the keys and their clients.

      - alert: KeycapKeyOverBudget
        expr: increase(keycap_verdicts_total{verdict="key_over"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A key is over the budget of rule "{{ $labels.rule }}"
          description: The rule only observes, or a script or a direct client grew the key. The log names it.

      - alert: KeycapKeyNearBudget
        expr: increase(keycap_verdicts_total{verdict="key_near"}[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: A key is near the budget of rule "{{ $labels.rule }}"
          description: It has reached warn_at. The dashboard shows how fast it grows.
