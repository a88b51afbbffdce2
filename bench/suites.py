"""Every benchmark, with the goal that keycap sets itself in it."""

from collections.abc import Callable
from dataclasses import replace

import loads
import suite_wide
from backend import CLUSTER, SINGLE
from loads import EVALSHA, GET, GROWING_WRITES, SET, Commands, Refused, Stall
from meter import Figure
from plan import (ROOMY_RULE, TIGHT_RULE, Case, Lineup, Medians, Ratio, Row, Suite, against_peers,
                  best_peer, cpu_ratio, quotient)
from processes import free_port
from proxies import Keycap
from suite_split import split
from suite_tools import tools

RPUSH = GROWING_WRITES["list"]
# By pipeline depth: enough for about half a second.
REQUESTS = {1: 40_000, 16: 300_000, 128: 500_000}
READ_AND_WRITE = {"get": GET, "set": SET}


def core(lineup: Lineup) -> list[Case]:
    plans = [(name, command, depth, goal) for depth, goal in ((128, 2.0), (16, 1.15), (1, 1.0))
             for name, command in READ_AND_WRITE.items()]
    return [against_peers(f"{name}-p{depth}", lineup, Commands(command, depth), REQUESTS[depth],
                          goal if lineup.topology == SINGLE else 1.0,
                          twemproxy_buffer=2048 if depth == 16 else 512)
            for name, command, depth, goal in [*plans, ("rpush", RPUSH, 128, 1.5)]]


def features(lineup: Lineup) -> list[Case]:
    pubsub = ["keycap", "predixy"]
    multi = pubsub if lineup.topology == SINGLE else ["keycap"]
    return [
        against_peers("multi-set-get", lineup, loads.SET_AND_GET, 15_000, only=multi),
        against_peers("multi-lpush-ltrim", lineup, loads.PUSH_AND_TRIM, 15_000, only=multi),
        against_peers("evalsha-p16", lineup, Commands(EVALSHA, 16), 120_000,
                      twemproxy_buffer=2048),
        against_peers("fanout-p1", lineup, loads.FanOut(1), 25_000, only=pubsub),
        against_peers("fanout-p16", lineup, loads.FanOut(16), 300_000, only=pubsub),
        *(Case(f"resp3-get-p{depth}",
               [Row(name, lineup.keycap(), Commands(GET, depth, resp3=resp3), REQUESTS[depth])
                for name, resp3 in (("RESP2", False), ("RESP3", True))],
               [cpu_ratio("RESP3", "RESP2")]) for depth in (1, 128)),
    ]


def tls(lineup: Lineup) -> list[Case]:
    plain = lineup.keycap()
    secured = {"TLS to clients": replace(plain, tls=True),
               "TLS on both sides": replace(plain, tls=True, backend_tls=True)}
    return [Case(f"get-p{depth}",
                 [Row(name, proxy, Commands(GET, depth), REQUESTS[depth])
                  for name, proxy in {"plain": plain, **secured}.items()],
                 [cpu_ratio(name, "plain") for name in secured]) for depth in (1, 128)]


def _surcharge(row: str, baseline: str) -> Callable[[Medians], float]:
    def in_plain_pushes(medians: Medians) -> float:
        redis = {name: sample[Figure.REDIS_CPU] for name, sample in medians.items()}
        return (redis[row] - redis[baseline]) / redis["plain RPUSH"]
    return in_plain_pushes


def _budget_case(lineup: Lineup, kind: str) -> Case:
    no_rule = Keycap(lineup.binary)
    hot = Commands(GROWING_WRITES[kind], 128)
    cold = replace(hot, keys=1_000_000)
    rows = [
        Row("plain RPUSH", no_rule, Commands(RPUSH, 128), 200_000),
        Row("no rule, a million keys", no_rule, cold, 80_000),
        Row("no rule", no_rule, hot, 200_000),
        Row("on credit", lineup.keycap(), hot, 200_000),
        Row("a million keys", lineup.keycap(), cold, 80_000),
        Row("two processes", lineup.keycap(copies=2), hot, 80_000),
        Row("two processes, slack 5%", lineup.keycap(f"{ROOMY_RULE}, slack: 5%", 2), hot, 200_000),
        Row("refused", lineup.keycap(TIGHT_RULE), Refused(kind, 5000), 80_000),
    ]
    return Case(kind, rows, [
        cpu_ratio("on credit", "no rule", at_most=1.25),
        Ratio("Redis's CPU, on credit ÷ no rule",
              quotient(Figure.REDIS_CPU, "on credit", "no rule"), at_most=1.05),
        Ratio("Redis's extra CPU a write on a million keys, in plain RPUSHes",
              _surcharge("a million keys", "no rule, a million keys"), at_most=2.5),
        Ratio("Redis's extra CPU a write with two processes, in plain RPUSHes",
              _surcharge("two processes", "no rule"), at_most=2.5),
    ])


def budgets(lineup: Lineup) -> list[Case]:
    return [_budget_case(lineup, kind) for kind in GROWING_WRITES]


def rules(lineup: Lineup) -> list[Case]:
    """Each of the load's 10,000 keys falls under a rule of its own."""
    count = 10_000
    many = tuple(ROOMY_RULE.replace('""', f'"key:{number:012}"') for number in range(count))
    proxies = {"one rule": lineup.keycap(), "10,000 rules": Keycap(lineup.binary, many)}
    return [Case(f"{name}-p128",
                 [Row(label, proxy, Commands(command, 128, keys=count), REQUESTS[128])
                  for label, proxy in proxies.items()],
                 [cpu_ratio("10,000 rules", "one rule", at_most=1.1)])
            for name, command in {**READ_AND_WRITE, "rpush": RPUSH}.items()]


def _stall_case(lineup: Lineup, kind: str) -> Case:
    big_key = Refused(kind, 1_000_000)
    limits = {"refused by elements": TIGHT_RULE, "refused by bytes": 'prefix: "", max_bytes: 1MiB'}
    rows = [Row("small writes", Keycap(lineup.binary), Stall(loads.small_writes, big_key), 100_000),
            *(Row(name, lineup.keycap(rule), Stall(big_key, big_key), 100_000)
              for name, rule in limits.items())]
    return Case(kind, rows, fresh=True, ratios=[
        Ratio(f"longest command, {name} ÷ small writes",
              quotient(Figure.COMMAND_MAX, name, "small writes"), at_most=1) for name in limits])


def stall(lineup: Lineup) -> list[Case]:
    return [_stall_case(lineup, kind) for kind in GROWING_WRITES if kind != "string"]


def clients(lineup: Lineup) -> list[Case]:
    case = against_peers("get-10000-clients", lineup, loads.crowd, 40_000)
    idle = Ratio("keycap's KiB an idle client",
                 lambda medians: medians["keycap"][Figure.CLIENT_BYTES] / 1024, at_most=1)
    return [replace(case, ratios=[*case.ratios, idle], fresh=True)]


def ledger(lineup: Lineup) -> list[Case]:
    return [Case("new-keys", [Row("keycap", lineup.keycap(), loads.passing_keys, 500_000)],
                 fresh=True)]


def _neighbour_case(lineup: Lineup, name: str, gets: Commands, requests: int) -> Case:
    """Redis alone shows the wait that no proxy can remove."""
    rows = [Row(label, proxy, loads.BesideBigValues(gets), requests)
            for label, proxy in lineup.proxies(twemproxy_buffer=16384).items()]
    if lineup.topology == SINGLE:
        rows.append(replace(rows[0], name="Redis alone", proxy=None))
    return Case(name, rows, [
        Ratio("keycap's p99 ÷ best peer's", lambda medians: (
            medians["keycap"][Figure.P99] / best_peer(medians, Figure.P99)), at_most=0.5)])


def neighbour(lineup: Lineup) -> list[Case]:
    return [_neighbour_case(lineup, "get-1-client", Commands(GET, 1, clients=1), 1000),
            _neighbour_case(lineup, "get-50-clients", Commands(GET, 1), 10_000)]


def _dashboard_case(lineup: Lineup, name: str, load: Commands) -> Case:
    """Samples are long enough for the dashboard to poll in each."""
    port = free_port()
    with_admin = replace(lineup.keycap(), admin_port=port)
    requests = 4 * REQUESTS[load.pipeline]
    return Case(f"{name}-p{load.pipeline}",
                [Row("no admin address", lineup.keycap(), load, requests),
                 Row("closed", with_admin, load, requests),
                 Row("open", with_admin, loads.Watched(load, port), requests)],
                [cpu_ratio("open", other, at_most=1.05)
                 for other in ("closed", "no admin address")])


def dashboard(lineup: Lineup) -> list[Case]:
    return [_dashboard_case(lineup, name, Commands(command, depth))
            for name, command, depth in (("get", GET, 128), ("rpush", RPUSH, 128), ("get", GET, 1))]


BOTH = (SINGLE, CLUSTER)
SUITES = {
    "core": Suite("GET, SET and RPUSH under a rule", core, BOTH, usual=BOTH),
    "features": Suite("Transactions, scripts, pub/sub and RESP3", features, BOTH),
    "types": Suite("Each type's reads and writes", suite_wide.types, BOTH),
    "values": Suite("Values from 8 bytes to 64 MiB", suite_wide.values, BOTH),
    "pipelines": Suite("Pipelines from 1 to 1,000", suite_wide.pipelines, BOTH, usual=BOTH),
    "replies": Suite("Replies of 100 to 100,000 elements", suite_wide.replies, BOTH),
    "multikey": Suite("MGET, MSET and DEL of many keys", suite_wide.multikey, BOTH, usual=BOTH),
    "visits": Suite("Clients that connect for one request", suite_wide.visits, BOTH, usual=BOTH),
    "threads": Suite("Two threads against one", suite_wide.threads, BOTH),
    "tls": Suite("TLS", tls, tls=True),
    "budgets": Suite("The cost of a budget, by type, at pipeline 128", budgets),
    "rules": Suite("Ten thousand rules against one", rules, BOTH),
    "stall": Suite("Refused writes on a key of a million elements", stall),
    "clients": Suite("Ten thousand clients", clients, BOTH),
    "ledger": Suite("Memory while new keys pass through", ledger, BOTH),
    "neighbour": Suite("Small GETs beside a client that moves 4 MiB values", neighbour, BOTH),
    "split": Suite("Split keys against unsplit ones, at pipeline 16", split),
    "tools": Suite("scan and rdb against Redis's tools", tools),
    "dashboard": Suite("The proxy with its dashboard open", dashboard, BOTH),
}
