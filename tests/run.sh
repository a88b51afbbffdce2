#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to ctest, as in: -R unit
#   KEYCAP_TEST_SERVER  the server to test against, instead of redis-server
#   KEYCAP_BUILD_DIR    where to build, instead of build/
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

install_for tests
build "$build_dir" all
run_ctest "$build_dir" "$@"
