# Celery with Redis as broker and result backend. A worker pops a task first and records it as
# unacknowledged afterwards, so a refused write can lose the task. These rules refuse nothing.
# If Celery has a global_keyprefix, put it before each prefix.
backend:
  nodes: [127.0.0.1:6379]
rules:
  # The default queue and its priority lists, and results: celery-task-meta-*, celery-taskset-meta-*.
  # A queue is a list named after itself, so add a rule like this one for each further queue.
  - prefix: "celery"
    max_elements: 100000
    max_element_bytes: 256KiB
    action: observe
  # unacked, unacked_index and unacked_mutex: tasks that a worker has taken and not yet acknowledged.
  - prefix: "unacked"
    action: exempt
  # Routing tables, and the counters of chords.
  - prefix: "_kombu.binding."
    action: exempt
  - prefix: "chord-unlock-"
    action: exempt
  # Replies to `celery inspect` are lists named <id>.reply.celery.pidbox, which no prefix selects.
  # So enforce your own prefixes by name, and let "" only observe.
  - prefix: ""
    max_elements: 5000
    max_bytes: 1MiB
    action: observe
