"""The loads. Each prepares its own data, runs against a target, and returns one sample."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from hashlib import sha1
from http.client import HTTPConnection

from drivers import Exchange, literal, lockstep, redis_benchmark, take_turn
from meter import Figure, Sample
from processes import HOST, BenchError
from proxies import Target
from wire import bulk, call, connect, encode, info

# The second argument is the number of requests.
Load = Callable[[Target, int], Sample]

CLIENTS = 50
KEYS = 1000
RANDOM = "__rand_int__"
KEY = f"key:{RANDOM}"
VALUE = "v" * 64
SCRIPT = "return redis.call('GET', KEYS[1])"
GET = ("GET", KEY)
SET = ("SET", KEY, VALUE)
EVALSHA = ("EVALSHA", sha1(SCRIPT.encode()).hexdigest(), "1", KEY)
GROWING_WRITES = {
    "string": ("APPEND", KEY, RANDOM),
    "list": ("RPUSH", KEY, RANDOM),
    "set": ("SADD", KEY, f"m{RANDOM}"),
    "hash": ("HSET", KEY, f"f{RANDOM}", "v"),
    "zset": ("ZADD", KEY, "1", f"m{RANDOM}"),
    "stream": ("XADD", KEY, "*", "f", RANDOM),
}
_INTEGER = rb":\d+"
_OK = literal(b"+OK")


def _spell(command: tuple[str, ...], key: str, element: str) -> list[str]:
    return [word.replace(KEY, key).replace(RANDOM, element) for word in command]


@contextmanager
def _connections(target: Target, count: int) -> Iterator[list[socket.socket]]:
    """Each has had an answer, so that accepting it is not part of the measurement."""
    greeting = Exchange.of(encode("EXISTS", "absent"), [b":0"])
    with ExitStack() as cleanup:
        connections = []
        for _ in range(count):
            connections.append(cleanup.enter_context(connect(target.port)))
            greeting.run(connections[-1])
        yield connections


@dataclass(frozen=True)
class Commands:
    """One command on random keys of a fresh database, from redis-benchmark."""

    command: tuple[str, ...]
    pipeline: int
    keys: int = KEYS
    clients: int = CLIENTS
    resp3: bool = False

    def __call__(self, target: Target, requests: int) -> Sample:
        self.prepare(target)
        self.send(target, requests // 10)
        return self.send(target, requests)

    def prepare(self, target: Target) -> None:
        target.backend.call_all("FLUSHALL")
        if self.command == EVALSHA:
            target.backend.call_all("SCRIPT", "LOAD", SCRIPT)
        if self.command in (GET, SET, EVALSHA):
            # Ten random writes a key leave fewer than one key in 20,000 unset.
            Commands(SET, 128, self.keys).send(target, self.keys * 10)

    def send(self, target: Target, requests: int) -> Sample:
        whole_batches = max(self.clients, requests // self.pipeline) * self.pipeline
        protocol = ["-3"] if self.resp3 else []
        return redis_benchmark(target, whole_batches, [
            "-c", self.clients, "-P", self.pipeline, "-r", self.keys, *protocol, *self.command])


@dataclass(frozen=True)
class Transactions:
    """Each client sends MULTI to EXEC in one write, on its own key. That is one request."""

    commands: tuple[tuple[str, ...], ...]
    result_lines: tuple[bytes, ...]

    def __call__(self, target: Target, requests: int) -> Sample:
        with _connections(target, CLIENTS) as connections:
            clients = [(connection, self._exchange(f"transaction:{number}"))
                       for number, connection in enumerate(connections)]
            take_turn(clients)
            return lockstep(target, clients, requests, CLIENTS)

    def _exchange(self, key: str) -> Exchange:
        body = b"".join(encode(*_spell(command, key, "element")) for command in self.commands)
        count = len(self.commands)
        framing = literal(b"+OK\n" + b"+QUEUED\n" * count + b"*%d" % count)
        return Exchange.of(encode("MULTI") + body + encode("EXEC"), [*framing, *self.result_lines])


SET_AND_GET = Transactions((SET, GET), (*_OK, *literal(bulk(VALUE))))
PUSH_AND_TRIM = Transactions((("LPUSH", KEY, RANDOM), ("LTRIM", KEY, "0", "99")), (_INTEGER, *_OK))


@dataclass(frozen=True)
class FanOut:
    """One publisher and 50 subscribers. A message that reaches a subscriber is one request."""

    pipeline: int

    def __call__(self, target: Target, requests: int) -> Sample:
        subscribe = Exchange.of(encode("SUBSCRIBE", "news"),
                                literal(b"*3\r\n" + bulk("subscribe") + bulk("news") + b":1"))
        publish = Exchange.of(encode("PUBLISH", "news", VALUE), [_INTEGER], self.pipeline)
        receive = Exchange.of(b"", literal(encode("message", "news", VALUE)), self.pipeline)
        with _connections(target, CLIENTS + 1) as (publisher, *subscribers):
            for subscriber in subscribers:
                subscribe.run(subscriber)
            clients = [(publisher, publish), *((each, receive) for each in subscribers)]
            return lockstep(target, clients, requests, CLIENTS * self.pipeline)


def _flood(target: Target, requests: int, command: list[str], reply: bytes) -> Sample:
    pipeline = 128
    exchange = Exchange.of(encode(*command), [reply], pipeline)
    with _connections(target, CLIENTS) as connections:
        return lockstep(target, [(each, exchange) for each in connections], requests,
                        CLIENTS * pipeline)


_FILL = """
for number = 1, tonumber(ARGV[1]) do
    local words = {unpack(ARGV, 2)}
    for index, word in ipairs(words) do words[index] = word:gsub('#', number) end
    redis.call(unpack(words))
end
return 1
"""


@dataclass(frozen=True)
class Refused:
    """A flood of writes on one key that holds `elements` already. Each must get BIGKEY."""

    kind: str
    elements: int

    def __call__(self, target: Target, requests: int) -> Sample:
        self.prepare(target)
        return _flood(target, requests, self._write("new"), rb"-BIGKEY [^\r]*")

    def prepare(self, target: Target) -> None:
        redis = target.backend.ports[0]
        if call(redis, "EXISTS", "full") == "0":
            element = "#" * 64 if self.kind == "string" else "#"
            call(redis, "EVAL", _FILL, 1, "full", self.elements, *self._write(element))

    def _write(self, element: str) -> list[str]:
        return _spell(GROWING_WRITES[self.kind], "full", element)


def small_writes(target: Target, requests: int) -> Sample:
    return _flood(target, requests, ["RPUSH", "small", "new"], _INTEGER)


@dataclass(frozen=True)
class Stall:
    """Adds how long single commands held Redis during `flood`, by Redis's own histograms."""

    flood: Load
    big_key: Refused

    def __call__(self, target: Target, requests: int) -> Sample:
        self.big_key.prepare(target)
        target.backend.call_all("CONFIG", "RESETSTAT")
        sample = self.flood(target, requests)
        histograms = [text for name, text in info(target.backend.ports[0], "latencystats").items()
                      if not name.endswith(("_info", "_config|resetstat"))]
        for figure, percentile in ((Figure.COMMAND_P99, "p99"), (Figure.COMMAND_MAX, "p100")):
            found = re.findall(rf"{percentile}=([\d.]+)", ",".join(histograms))
            sample[figure] = max(map(float, found))
        return sample


def _resident_bytes(target: Target) -> int:
    return sum(process.resident_bytes() for process in target.processes)


def crowd(target: Target, requests: int) -> Sample:
    """10,000 clients connect and sit idle, and then they all send GETs."""
    count = 10_000
    call(target.port, "SET", "small", VALUE)
    get = Exchange.of(encode("GET", "small"), literal(bulk(VALUE)))
    before = _resident_bytes(target)
    with _connections(target, count) as connections:
        idle = {Figure.CLIENT_BYTES: (_resident_bytes(target) - before) / count}
        return idle | lockstep(target, [(each, get) for each in connections], requests, count)


def passing_keys(target: Target, requests: int) -> Sample:
    """How much the proxy grows on a second helping of keys that it has never seen."""
    writes = Commands(GROWING_WRITES["list"], 128, keys=2_000_000_000)
    writes.prepare(target)
    writes.send(target, requests)
    before = _resident_bytes(target)
    writes.prepare(target)
    sample = writes.send(target, requests)
    return sample | {Figure.GROWTH: (_resident_bytes(target) - before) / 1024}


@contextmanager
def beside(work: Callable[[int, threading.Event], float], port: int) -> Iterator[Future[float]]:
    """Runs `work` in another thread, and tells it when the body is done."""
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(work, port, done)
        finally:
            done.set()


def _move_big_values(port: int, done: threading.Event) -> float:
    """Writes and reads back a 4 MiB value until `done`. Returns MiB a second."""
    value = b"x" * (4 << 20)
    steps = [(encode("SET", "big", value), b"+OK\r\n"), (encode("GET", "big"), bulk(value))]
    buffers = [bytearray(len(reply)) for _, reply in steps]
    start, moved = time.perf_counter(), 0
    with connect(port) as connection, connection.makefile("rb") as replies:
        while not done.is_set():
            for (request, reply), buffer in zip(steps, buffers):
                connection.sendall(request)
                if replies.peek(1)[:1] != reply[:1]:
                    raise BenchError(f"a big value got {replies.readline()[:200]!r}")
                if replies.readinto(buffer) != len(reply) or buffer != reply:
                    raise BenchError("a big value came back changed")
                moved += 4
    return moved / (time.perf_counter() - start)


@dataclass(frozen=True)
class BesideBigValues:
    """Small requests while one more client moves 4 MiB values as fast as it can."""

    small: Commands

    def __call__(self, target: Target, requests: int) -> Sample:
        self.small.prepare(target)
        with beside(_move_big_values, target.port) as mover:
            self.small.send(target, requests // 10)
            sample = self.small.send(target, requests)
        # CPU is left out: most of it belongs to the big values.
        return {Figure.THROUGHPUT: sample[Figure.THROUGHPUT], Figure.P99: sample[Figure.P99],
                Figure.MOVED: mover.result()}


def _poll_status(port: int, done: threading.Event) -> float:
    """Asks as the dashboard does, once a second on one connection. Returns how often."""
    polls = 0
    with closing(HTTPConnection(HOST, port, timeout=20)) as browser:
        while not done.wait(1 if polls else 0):
            browser.request("GET", "/status")
            response = browser.getresponse()
            if b'"history"' not in response.read():
                raise BenchError(f"/status got {response.status} and no history")
            polls += 1
    return polls


@dataclass(frozen=True)
class Watched:
    """Requests while a dashboard is open."""

    commands: Commands
    admin_port: int

    def __call__(self, target: Target, requests: int) -> Sample:
        with beside(_poll_status, self.admin_port) as dashboard:
            sample = self.commands(target, requests)
        return sample | {Figure.POLLS: dashboard.result()}
