#!/usr/bin/env bash
# Installs what is missing, builds keycap, and floods one key through it, in front of a throwaway
# Redis. With --stay both keep running until Ctrl-C.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

readonly budget=5000 connections=8 pushes_each=2500

die() {
    echo "demo: $*" >&2
    exit 1
}

clean_up() {
    if ((${#servers[@]} > 0)); then
        kill "${servers[@]}" 2>/dev/null || true
        wait
    fi
    rm -rf "$scratch"
}

# start LAUNCHER READY_TEXT: runs `LAUNCHER PORT` on random ports until one is free, and sets $port.
start() {
    local log=$scratch/$1.log pid
    for _ in {1..10}; do
        port=$((20000 + RANDOM % 10000))
        : >"$log"
        "$1" "$port" >>"$log" 2>&1 &
        pid=$!
        servers+=("$pid")
        for _ in {1..200}; do
            grep -q "$2" "$log" && return
            kill -0 "$pid" 2>/dev/null || break
            sleep 0.05
        done
        kill -0 "$pid" 2>/dev/null && break
        unset 'servers[-1]'
    done
    die "a server did not start: $(<"$log")"
}

launch_redis() {
    exec redis-server --bind 127.0.0.1 --port "$1" --dir "$scratch" --save ''
}

launch_keycap() {
    sed "s/127.0.0.1:6379/127.0.0.1:$redis_port/; \$a listen: 127.0.0.1:$1" conf/coupons.yaml \
        >"$scratch/keycap.yaml"
    exec "$build_dir/keycap" --config "$scratch/keycap.yaml"
}

# expect PATTERN PORT COMMAND...: shows a command and its reply, which must match the pattern.
expect() {
    local reply name=keycap
    [[ $2 != "$redis_port" ]] || name=redis
    reply=$(redis-cli -h 127.0.0.1 -p "$2" "${@:3}")
    printf '  %s> %s\n  %s\n' "$name" "${*:3}" "$reply"
    [[ $reply =~ ^$1$ ]] || die "expected $1"
}

flood() {
    local i senders=() replies refused
    for ((i = 0; i < connections; i++)); do
        seq -f "RPUSH coupon:mallory batch-$i-%.0f" "$pushes_each" |
            redis-cli -h 127.0.0.1 -p "$keycap_port" --pipe >"$scratch/flood-$i" 2>&1 &
        senders+=($!)
    done
    wait "${senders[@]}" || true # redis-cli fails when any reply is an error

    replies=$(awk '/^errors: / { sum += $NF } END { print sum + 0 }' "$scratch"/flood-*)
    refused=$(awk '/^BIGKEY/ { count++ } END { print count + 0 }' "$scratch"/flood-*)
    echo "  $((replies - refused)) were accepted, and $refused got BIGKEY."
    ((replies == connections * pushes_each && replies - refused == budget)) ||
        die "expected $((connections * pushes_each)) replies, and $budget accepted"
}

step() {
    printf '\n%s\n' "$*"
}

tell_story() {
    step "Redis is on port $redis_port, and keycap is on port $keycap_port with these rules:"
    sed -n '/^rules:/,$s/^/  /p' conf/coupons.yaml

    step "1. Alice collects a batch of coupons."
    expect 1 "$keycap_port" RPUSH coupon:alice batch-1

    step "2. Mallory sends $((connections * pushes_each)) pushes over $connections pipelined connections."
    flood

    step "3. Redis itself says that the list stopped at its budget, and it stays there."
    expect "$budget" "$redis_port" LLEN coupon:mallory
    expect 'BIGKEY .*' "$keycap_port" RPUSH coupon:mallory one-more

    step "4. Everyone else carries on."
    expect 2 "$keycap_port" RPUSH coupon:alice batch-2
    expect OK "$keycap_port" SET greeting hello
    expect hello "$keycap_port" GET greeting

    step "5. Once Mallory spends a batch, there is room for one again."
    expect 'batch-.*' "$keycap_port" LPOP coupon:mallory
    expect "$budget" "$keycap_port" RPUSH coupon:mallory one-more

    step "keycap's log:"
    sed 's/^/  /' "$scratch/launch_keycap.log"
}

[[ $* == '' || $* == --stay ]] || die "usage: docs/demo.sh [--stay]"
install_for demo
build "$build_dir" keycap

servers=()
scratch=$(mktemp -d)
trap clean_up EXIT
trap 'exit 130' INT TERM

start launch_redis 'Ready to accept connections'
redis_port=$port
start launch_keycap 'listening on'
keycap_port=$port
tell_story

if [[ $* == --stay ]]; then
    step "Try it yourself with: redis-cli -p $keycap_port    Ctrl-C stops both servers."
    wait -n "${servers[@]}"
fi
