# Feeds that keep their newest 1,000 entries. A write to a full feed succeeds, and in the same
# atomic step the oldest entries are dropped.
backend:
  nodes: [127.0.0.1:6379]
rules:
  - prefix: "feed:"
    max_elements: 1000
    max_element_bytes: 4KiB     # cannot be met by trimming, so a larger entry gets BIGKEY
    action: trim
    keep: highest               # for sorted sets scored by time; lists and streams need no keep
