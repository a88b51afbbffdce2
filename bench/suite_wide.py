"""Suites that take one feature from small to large, beside the peers."""

from dataclasses import replace

from backend import SINGLE
from loads import GET, GROWING_WRITES, KEY, RANDOM, SET, VALUE, Commands, Load
from meter import Figure
from plan import Case, Lineup, Ratio, Row, against_peers, cpu_ratio, quotient
from wide_loads import OnFilledKeys, Values, brief_visits

KIB, MIB = 1 << 10, 1 << 20
MGET = ("MGET", *[KEY] * 20)


def _fill(kind: str, elements: int) -> tuple[str, ...]:
    """One write that gives a key this many elements."""
    name, *element = {"list": ("RPUSH", "#"), "set": ("SADD", "#"), "hash": ("HSET", "#", "v#"),
                      "zset": ("ZADD", "1", "#")}[kind]
    return (name, KEY, *(word.replace("#", f"m{number:07}")
                         for number in range(elements) for word in element))


def types(lineup: Lineup) -> list[Case]:
    def reading(fill: tuple[str, ...], name: str, *arguments: str) -> Load:
        return OnFilledKeys(Commands((name, KEY, *arguments), 32), fill)

    plans: dict[str, Load] = {
        **{write[0]: Commands(write, 32) for write in GROWING_WRITES.values()},
        "INCR": Commands(("INCR", KEY), 32),
        "DEL": Commands(("DEL", KEY), 32),
        "EXPIRE": reading(SET, "EXPIRE", "100"),
        "GETRANGE": reading(SET, "GETRANGE", "0", "9"),
        "LINDEX": reading(_fill("list", 10), "LINDEX", "5"),
        "SISMEMBER": reading(_fill("set", 10), "SISMEMBER", "m0000005"),
        "HGET": reading(_fill("hash", 10), "HGET", "m0000005"),
        "ZRANGE": reading(_fill("zset", 10), "ZRANGE", "0", "4"),
        "XRANGE": reading(GROWING_WRITES["stream"], "XRANGE", "-", "+"),
    }
    # Neither peer knows streams.
    return [against_peers(f"{name.lower()}-p32", lineup, load, 150_000, 1.0,
                          only=["keycap"] if name.startswith("X") else ())
            for name, load in plans.items()]


def _size_name(size: int) -> str:
    return next(f"{size // unit}{name}" for unit, name in ((MIB, "MiB"), (KIB, "KiB"), (1, "B"))
                if size >= unit)


def values(lineup: Lineup) -> list[Case]:
    roomy = replace(lineup, rule='prefix: "", max_elements: 100000, max_bytes: 512MiB')
    # Size, clients, pipeline and requests.
    plans = [(8, 50, 16, 200_000), (KIB, 50, 16, 100_000), (16 * KIB, 50, 1, 15_000),
             (128 * KIB, 8, 1, 3000), (MIB, 8, 1, 400), (8 * MIB, 4, 1, 32), (64 * MIB, 1, 1, 3)]
    return [against_peers(f"{test}-{_size_name(size)}", roomy, Values(test, size, clients, depth),
                          requests, 1.3 if test == "set" and size >= 128 * KIB else 1.0,
                          twemproxy_buffer=min(max(size * 4, 2 * KIB), 64 * KIB))
            for size, clients, depth, requests in plans for test in ("set", "get")]


def pipelines(lineup: Lineup) -> list[Case]:
    plans = {1: 25_000, 4: 80_000, 32: 250_000, 256: 400_000, 1000: 400_000}
    return [against_peers(f"{name}-p{depth}", lineup, Commands(command, depth), requests, 1.0)
            for depth, requests in plans.items() for name, command in (("get", GET), ("set", SET))]


def replies(lineup: Lineup) -> list[Case]:
    reads = {"list": ("LRANGE", KEY, "0", "-1"), "hash": ("HGETALL", KEY)}
    # Elements, clients and requests.
    plans = [(100, 50, 10_000), (1000, 50, 1500), (10_000, 8, 150), (100_000, 4, 16)]
    return [against_peers(f"{read[0].lower()}-{elements}", lineup,
                          OnFilledKeys(Commands(read, 1, 1, clients), _fill(kind, elements)),
                          requests, 1.0, twemproxy_buffer=16 * KIB)
            for kind, read in reads.items() for elements, clients, requests in plans]


def multikey(lineup: Lineup) -> list[Case]:
    """On a cluster the keys of a command lie in different slots."""
    plans = [("mget-20-p32", MGET, 32, 40_000, 1.4 if lineup.topology == SINGLE else 2.0),
             ("mget-20-p1", MGET, 1, 10_000, 1.0),
             ("mget-200-p1", ("MGET", *[KEY] * 200), 1, 3000, 1.0),
             ("mget-2000-p1", ("MGET", *[KEY] * 2000), 1, 300, 1.0),
             ("mset-20-p32", ("MSET", *[KEY, VALUE] * 20), 32, 25_000, 1.0),
             ("del-20-p32", ("DEL", *[KEY] * 20), 32, 40_000, 1.0)]
    return [against_peers(name, lineup, OnFilledKeys(Commands(command, depth), SET), requests,
                          goal, twemproxy_buffer=2 * KIB)
            for name, command, depth, requests, goal in plans]


def visits(lineup: Lineup) -> list[Case]:
    return [against_peers("connect-get-close", lineup, brief_visits, 6000, 1.0)]


def threads(lineup: Lineup) -> list[Case]:
    """Both rows run on both cores, beside Redis and the load."""
    roomy = replace(lineup, rule='prefix: "", max_elements: 10000000, max_bytes: 1GiB').keycap()
    proxies = {name: replace(roomy, threads=count, has_all_cores=True)
               for name, count in (("one thread", 1), ("two threads", 2))}
    writes = {"get": GET, "set": SET, "rpush": GROWING_WRITES["list"],
              "rpush-one-key": ("RPUSH", "one", RANDOM)}
    return [Case(f"{name}-p{depth}",
                 [Row(label, proxy, Commands(command, depth), requests)
                  for label, proxy in proxies.items()],
                 [cpu_ratio("two threads", "one thread", at_most=1.1),
                  Ratio("requests a second, two threads ÷ one thread",
                        quotient(Figure.THROUGHPUT, "two threads", "one thread"))])
            for depth, requests in ((1, 30_000), (16, 250_000), (128, 500_000))
            for name, command in writes.items()]
