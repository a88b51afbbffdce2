# Every setting of keycap. Those that are commented out are off by default; outside `rules`, the
# others show their defaults. Only backend.nodes is required.
# Validate with: keycap check conf/keycap.yaml

# Where clients connect: one address or a list, such as
# [0.0.0.0:7379, "[::1]:7379", unix:/run/keycap.sock]
listen: 127.0.0.1:7379

# The address that cluster clients are told to use. By default, the one that each client reached.
# announce: keycap.example.com:7379

# HTTP: the dashboard, /metrics and /healthz. Needs a token unless it is loopback or a Unix socket.
# admin: 127.0.0.1:7380
# admin_token: "in-quotes"
# admin_token_file: /etc/keycap/token     # instead of admin_token

# Worker threads. By default, one for each processor that this process may use.
# threads: 4

# A Redis that needs no password is served only to local clients, unless this is false.
protected_mode: true

# true: every rule only observes, and reports what it would have done.
dry_run: false

# A key is reported from this share of its budget. A rule may set its own.
warn_at: 80%

# TLS for clients. With ca, each client must present a certificate that it signed.
# tls:
#   cert: /etc/keycap/server.crt
#   key: /etc/keycap/server.key
#   ca: /etc/keycap/clients-ca.crt

backend:
  # One server, or seeds of a cluster: keycap finds out which.
  nodes: [127.0.0.1:6379]

  # How long a request may wait for Redis, retries included. A blocking command's own wait comes
  # on top.
  timeout: 5s

  # When Redis is lost: `close` the client's connection, or send it an `error` (UNAVAILABLE or
  # INDOUBT). By default `error` for a cluster, and otherwise `close`.
  # on_failure: close

  # keycap's own login. Clients log in as themselves and never get this one.
  # username: keycap
  # password: "in quotes"
  # password_file: /etc/keycap/password   # instead of password

  # Makes the nodes sentinels, which are asked for the primary of this name.
  # sentinel_master: mymaster
  # sentinel_username: keycap
  # sentinel_password: "in quotes"

  # TLS to Redis, whose certificate is always verified. `tls: true` trusts the system's authorities.
  # tls:
  #   ca: /etc/keycap/redis-ca.crt
  #   cert: /etc/keycap/client.crt        # if Redis asks for a client certificate
  #   key: /etc/keycap/client.key

# k, m and g are powers of 1000; kb, mb, gb, KiB, MiB and GiB are powers of 1024.
limits:
  memory: 1GiB                  # everything keycap buffers, over all clients
  # request_bytes: 512MiB       # one request. By default 512MiB, or half of memory if that is less
  clients: 10000

# The longest matching prefix wins, whole: a rule inherits nothing from a wider one.
rules:
  - prefix: ""                  # every key that no other rule matches
    max_elements: 5000
    max_bytes: 1MiB
    action: observe             # count and log, but let the write through

  - prefix: "coupon:"
    max_elements: 5000          # of a list, set, hash, sorted set or stream
    max_bytes: 1MiB             # a string's length; a collection's MEMORY USAGE
    max_element_bytes: 10KiB    # one element, field or field value
    action: reject              # the default: the write gets BIGKEY
    warn_at: 90%
    slack: 0%                   # by how much each of several keycap processes may overshoot

  - prefix: "coupon:audit:"
    action: exempt              # no budget here, although "coupon:" matches too

  - prefix: "leaderboard:"
    max_elements: 1000
    action: trim                # accept the write, and cut the key back in the same step
    keep: highest               # which scores of a sorted set stay: highest or lowest

  - prefix: "page:"
    max_bytes: 64KiB            # the size of one piece
    action: split               # accept the write, and store the key as pieces
    compress: true              # a string's pieces, with zstd
    max_total_bytes: 64MiB      # the whole key; a write past this gets BIGKEY
    # max_total_elements: 1000000

  - prefix: "catalog:"
    max_reply_elements: 10000   # a larger read gets BIGREPLY
    max_reply_bytes: 4MiB
