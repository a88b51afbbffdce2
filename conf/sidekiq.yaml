# Sidekiq. Its scheduler removes a due job from `schedule` or `retry` first and pushes it to its
# queue afterwards, so a refused push loses the job. These rules refuse nothing.
backend:
  nodes: [127.0.0.1:6379]
rules:
  - prefix: "queue"             # queue:<name>, and the set `queues`
    max_elements: 100000
    max_element_bytes: 256KiB
    action: observe
  - prefix: "schedule"
    max_elements: 100000
    action: observe
  - prefix: "retry"
    max_elements: 100000
    action: observe
  - prefix: "dead"              # Sidekiq caps this set itself
    action: exempt
  - prefix: "processes"
    action: exempt
  - prefix: "stat:"
    action: exempt
  # Each process has keys that begin with its host name, which no one prefix selects.
  # So enforce your own prefixes by name, and let "" only observe.
  - prefix: ""
    max_elements: 5000
    max_bytes: 1MiB
    action: observe
