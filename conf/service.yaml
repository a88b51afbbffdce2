# A first configuration for the service: it reports big keys, and refuses nothing.
# After a change: systemctl reload keycap. `man keycap` lists every setting.
listen: 127.0.0.1:7379
admin: 127.0.0.1:7380           # the dashboard, /metrics and /healthz
backend:
  nodes: [127.0.0.1:6379]       # one server, or seeds of a cluster
  # Everyone can read this file. Keep a password in one that only root and the group keycap can.
  # password_file: /etc/keycap/password
rules:
  - prefix: ""
    max_elements: 5000
    max_bytes: 1MiB
    action: observe
