# For `promtool test rules`. Each test lists all that fires, so an alert that should not fails it too.
rule_files: [../../conf/monitoring/alerts.yml]
tests:
  - name: a scrape fails for longer than a restart takes
    interval: 1m
    input_series:
      - {series: 'up{job="keycap"}', values: 1 0 1 0 0}
    promql_expr_test:
      - eval_time: 2m
        expr: &firing sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapDown"}', value: 1}

  - name: there is no scrape job
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapDown"}', value: 1}

  - name: one process loses a shard, and another all of Redis
    interval: 1m
    input_series:
      - &scraped {series: 'up{job="keycap"}', values: 1x30}
      - {series: 'keycap_ready{instance="a"}', values: 1x5}
      - {series: 'keycap_backend_up{instance="a", node="n1"}', values: 1x5}
      - {series: 'keycap_backend_up{instance="a", node="n2"}', values: 1 0x4}
      - {series: 'keycap_ready{instance="b"}', values: 1 0x4}
      - {series: 'keycap_backend_up{instance="b", node="n1"}', values: 1 0x4}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapShardDown", instance="a", node="n2"}', value: 1}
          - {labels: '{alertname="KeycapNotReady", instance="b"}', value: 1}

  - name: failures add up over their kinds, and refusals are none
    interval: 1m
    input_series:
      - *scraped
      - {series: 'keycap_requests_total{instance="a"}', values: 0+1000x15}
      - {series: 'keycap_errors_total{instance="a", kind="overloaded"}', values: 0+6x15}
      - {series: 'keycap_errors_total{instance="a", kind="unavailable"}', values: 0+6x15}
      - {series: 'keycap_requests_total{instance="b"}', values: 0+1000x15}
      - {series: 'keycap_errors_total{instance="b", kind="overloaded"}', values: 0+6x15}
      - {series: 'keycap_errors_total{instance="b", kind="bigkey"}', values: 0+500x15}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapRequestsFailing", instance="a"}', value: 1}

  - name: rare events fire at once, and resolve
    interval: 1m
    input_series:
      - *scraped
      - {series: 'keycap_errors_total{kind="indoubt"}', values: 7 7 8x20}
      - {series: 'keycap_errors_total{kind="splitkey"}', values: 0 0 1x20}
      - {series: 'keycap_clients_evicted_total', values: 0 0 1x20}
      - {series: 'keycap_verdicts_total{rule="a:", verdict="key_near"}', values: 0 0 1x20}
      - {series: 'keycap_verdicts_total{rule="b:", verdict="key_over"}', values: 0 0 1x20}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapWritesInDoubt", kind="indoubt"}', value: 1}
          - {labels: '{alertname="KeycapSplitKeyErrors", kind="splitkey"}', value: 1}
          - {labels: '{alertname="KeycapClientsEvicted"}', value: 1}
          - {labels: '{alertname="KeycapKeyNearBudget", rule="a:", verdict="key_near"}', value: 1}
          - {labels: '{alertname="KeycapKeyOverBudget", rule="b:", verdict="key_over"}', value: 1}
      - eval_time: 15m
        expr: *firing

  - name: 5% of requests are slow on one process, and 0.5% on another
    interval: 1m
    input_series:
      - *scraped
      - {series: 'keycap_request_duration_seconds_bucket{instance="a", le="0.01"}', values: 0+950x20}
      - {series: 'keycap_request_duration_seconds_bucket{instance="a", le="1"}', values: 0+1000x20}
      - {series: 'keycap_request_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x20}
      - {series: 'keycap_request_duration_seconds_bucket{instance="b", le="0.01"}', values: 0+995x20}
      - {series: 'keycap_request_duration_seconds_bucket{instance="b", le="1"}', values: 0+1000x20}
      - {series: 'keycap_request_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapSlow", instance="a"}', value: 1}

  - name: limits come near
    interval: 1m
    input_series:
      - *scraped
      - {series: 'keycap_buffered_bytes', values: 79x15 81x15}
      - {series: 'keycap_buffered_limit_bytes', values: 100x30}
      - {series: 'keycap_clients', values: 79x15 81x15}
      - {series: 'keycap_clients_limit', values: 100x30}
      - {series: 'keycap_backend_memory_used_bytes{node="capped"}', values: 89x15 91x15}
      - {series: 'keycap_backend_memory_limit_bytes{node="capped"}', values: 100x30}
      - {series: 'keycap_backend_memory_used_bytes{node="unlimited"}', values: 91x30}
      - {series: 'keycap_backend_memory_limit_bytes{node="unlimited"}', values: 0x30}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapBuffersFilling"}', value: 1}
          - {labels: '{alertname="KeycapClientsNearLimit"}', value: 1}
          - {labels: '{alertname="KeycapShardMemoryHigh", node="capped"}', value: 1}

  - name: a reload fails, and is repaired
    interval: 1m
    input_series:
      - *scraped
      - {series: 'keycap_last_reload_successful', values: 1 0x7 1x5}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapReloadFailed"}', value: 1}
      - eval_time: 10m
        expr: *firing

  - name: steady refusals fire, and a burst or an observing rule does not
    interval: 1m
    input_series:
      - *scraped
      - {series: 'keycap_verdicts_total{rule="steady:", verdict="write_refused"}', values: 0+5x10}
      - {series: 'keycap_verdicts_total{rule="burst:", verdict="write_refused"}', values: 0 0 0 900x7}
      - {series: 'keycap_verdicts_total{rule="watched:", verdict="write_observed"}', values: 0+5x10}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="KeycapRefusing", rule="steady:", verdict="write_refused"}', value: 1}
