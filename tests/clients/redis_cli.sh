#!/bin/bash
# Loads, lists and sizes keys with redis-cli. Usage: redis_cli.sh PORT
set -euo pipefail

port=$1

cli() {
    redis-cli -h 127.0.0.1 -p "$port" "$@"
}

expect() {
    local what=$1 pattern=$2 output=$3
    if ! grep -Eq -- "$pattern" <<<"$output"; then
        printf '%s: wanted /%s/ in:\n%s\n' "$what" "$pattern" "$output" >&2
        exit 1
    fi
}

expect "--pipe" '^errors: 0, replies: 5700$' "$(
    {
        seq -f 'SET item:%g value' 5000
        seq -f 'RPUSH longest %g' 700
    } | cli --pipe
)"
expect "--scan" '^5000$' "$(cli --scan --pattern 'item:*' | sort -u | wc -l)"
expect "--bigkeys" 'Biggest +list found .*longest.* has 700 items' "$(cli --bigkeys)"

expect "-x" '^OK$' "$(head -c 300000 /dev/zero | cli -x SET blob)"
expect "the value from -x" '^300000$' "$(cli STRLEN blob)"
expect "-c" '^value$' "$(cli -c GET item:42)"
expect "HSET" '^1$' "$(cli HSET profile name ada)"
expect "-3" '^1# "name" => "ada"$' "$(cli -3 --no-raw HGETALL profile)"

# --pipe exits with 1 when any reply is an error.
flood=$(seq -f 'RPUSH capped:cli %g' 150 | cli --pipe 2>&1) || true
expect "a flood's errors" '^BIGKEY ' "$flood"
expect "a flood's summary" '^errors: 50, replies: 150$' "$flood"
expect "the flooded list" '^100$' "$(cli LLEN capped:cli)"
