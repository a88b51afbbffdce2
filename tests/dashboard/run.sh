#!/usr/bin/env bash
# Tests the dashboard in Chromium, and the metrics, alert rules and Grafana queries with Prometheus.
# Name files of this folder to run only those.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/setup.sh

# Debian's package is only unpacked, since installing it would start a service.
unpack_prometheus() (
    cd "$tools"
    [[ ! -x prometheus/usr/bin/promtool ]] || return 0
    apt-get download -qq prometheus
    dpkg-deb --extract prometheus_*.deb prometheus
    rm prometheus_*.deb
)

install_for dashboard
install_node_tools
unpack_prometheus
build "$build_dir" keycap

KEYCAP_BINARY=$(realpath "$build_dir/keycap")
export KEYCAP_BINARY PATH=$tools/prometheus/usr/bin:$PATH
cd tests/dashboard
(($# > 0)) || set -- *.test.js
node --test --test-reporter=spec "$@"
