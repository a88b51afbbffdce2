#!/usr/bin/env bash
# Every call of keycap that ends without serving: command_line.sh KEYCAP VERSION
set -euo pipefail
keycap=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
failures=0

# expect STATUS stdout|stderr TEXT ARGUMENT...
expect() {
    local status=0
    timeout 10 "$keycap" "${@:4}" >stdout 2>stderr || status=$?
    if ((status != $1)) || ! grep -qF -- "$3" "$2" || grep -q hunter2 stdout stderr; then
        echo "keycap ${*:4}: expected status $1 and \"$3\" on $2, got status $status and:"
        cat stdout stderr
        failures=$((failures + 1))
    fi
}

backend='backend: {nodes: unix:absent.sock}'
printf '%s\n' "$backend" 'rules: [{prefix: a, max_bytes: 1k}]' >good.yaml
printf '%s\n' "$backend" 'rules: [{prefix: "a*", max_bytes: 1k}]' >pattern.yaml
printf '%s\n' "$backend" 'thread: 2' >bad.yaml

expect 0 stdout "keycap $2" --version
expect 0 stdout 'keycap check FILE' --help
expect 0 stdout 'keycap purge --prefix P' --help
expect 0 stdout '--incremental' purge --help
expect 0 stdout 'KEYCAP_PASSWORD' --help scan
expect 0 stdout 'good.yaml: ok, 1 rule' check good.yaml
expect 0 stdout 'good.yaml: ok' check --config good.yaml
expect 0 stdout 'good.yaml: ok' check -- good.yaml
expect 0 stderr 'rule 1 ends in *' check pattern.yaml

expect 1 stderr 'bad.yaml:2: unknown setting' check bad.yaml
expect 1 stderr 'bad.yaml:2: unknown setting' --config=bad.yaml
expect 1 stderr 'absent.yaml: cannot read' --config absent.yaml
expect 1 stderr '--backend: the address' --backend 6379
for command in scan purge split merge gc; do
    expect 1 stderr 'cannot reach the backend unix:absent.sock' "$command" --config good.yaml --prefix a
done
KEYCAP_USERNAME=me expect 1 stderr 'set KEYCAP_PASSWORD too' scan --config good.yaml
expect 1 stderr 'cannot open "absent.rdb"' rdb absent.rdb
expect 1 stderr '--listen: the address' --backend unix:absent.sock --listen 7379

expect 2 stderr 'nothing to serve'
expect 2 stderr 'check needs a file' check
expect 2 stderr 'given twice' check good.yaml bad.yaml
expect 2 stderr '--config needs a value' --config
expect 2 stderr 'unknown option --password' --password=hunter2
expect 2 stderr 'unknown option -a' -ahunter2
expect 2 stderr 'unknown command' good.yaml
expect 2 stderr 'do not go with a file' --config good.yaml --listen unix:keycap.sock
expect 2 stderr 'rdb needs a file' rdb --top 3
expect 2 stderr 'nothing to connect to' scan
expect 2 stderr 'scan takes only options' scan --backend unix:absent.sock hunter2
expect 2 stderr '--top must be from 1' scan --backend unix:absent.sock --top 0
expect 2 stderr '--rate needs a whole number' scan --backend unix:absent.sock --rate fast
expect 2 stderr '--format must be table, json or csv' scan --format xml
expect 2 stderr '--yes does not go with scan' scan --backend unix:absent.sock --yes
expect 2 stderr '--yes takes no value' purge --yes=no
for command in purge split merge; do
    expect 2 stderr "$command needs --prefix" "$command" --backend unix:absent.sock
done
expect 2 stderr '--prefix is given twice' purge --prefix a --prefix b
expect 2 stderr 'contradict' purge --config good.yaml --prefix a --yes --dry-run
expect 2 stderr '--max-bytes needs a size' purge --max-bytes big
expect 2 stderr '--top does not go with check' check good.yaml --top 3

((failures == 0))
