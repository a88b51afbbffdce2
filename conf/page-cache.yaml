# Rendered pages, cached with `SET page:<url> <html>`. A page over 256 KiB gets BIGKEY. The
# application should then serve it uncached, and DEL the key: a refused SET leaves the old page there.
backend:
  nodes: [127.0.0.1:6379]
rules:
  - prefix: "page:"
    max_bytes: 256KiB
    action: reject
