# BullMQ. It does nearly all its writes in scripts, which keycap reports but never stops, so `reject`
# would hit only the few plain writes between them. Bound finished jobs with removeOnComplete and
# removeOnFail instead. This rule refuses nothing, also beside a rule for "" that does.
backend:
  nodes: [127.0.0.1:6379]
rules:
  # bull:<queue>:wait, :active, :delayed, :completed, :failed and :events, and a hash for each job.
  # If your queues have a prefix option, such as "{jobs}" on a cluster, use that instead of "bull".
  - prefix: "bull:"
    max_elements: 100000
    max_element_bytes: 256KiB
    action: observe
