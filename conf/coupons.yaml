# A coupon service does `RPUSH coupon:<user> <batch>`. One user's list stops at 5,000 batches, and
# further pushes to it get BIGKEY. No other key has a rule.
backend:
  nodes: [127.0.0.1:6379]
rules:
  - prefix: "coupon:"
    max_elements: 5000
    max_element_bytes: 10KiB
    action: reject
