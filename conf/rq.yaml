# RQ. A worker records the end of a job in one transaction. If that is refused, the job never counts
# as finished and may run again. These rules refuse nothing, also beside a rule for "" that does.
backend:
  nodes: [127.0.0.1:6379]
rules:
  # Queues (rq:queue:<name>), workers, and the registries of running, finished and failed jobs.
  - prefix: "rq:"
    max_elements: 100000
    action: observe
  # One hash for each job, with its arguments, and one stream for its results.
  - prefix: "rq:job:"
    max_bytes: 1MiB
    action: observe
  - prefix: "rq:results:"
    max_bytes: 1MiB
    action: observe
