"""Loads on one big key, split or not."""

import json
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from drivers import Exchange, literal, redis_benchmark
from loads import VALUE, beside
from meter import Figure, Sample
from processes import BenchError
from proxies import Target
from wire import Word, bulk, call, connect, encode, info

SPLIT, UNSPLIT = "split", "unsplit"
_ELEMENTS_A_WRITE = 1000
_FOR_EACH_STORED = ("redis.call('SELECT', ARGV[1]) local sum = 0 "
                    "for _, key in ipairs(redis.call('KEYS', ARGV[2])) do "
                    "sum = sum + redis.call(%s) end return sum")


@dataclass(frozen=True)
class Kind:
    add: str
    length: str
    element: Callable[[int, str], tuple[Word, ...]]
    whole_read: tuple[Word, ...]
    replies_an_element: int


KINDS = {
    "hash": Kind("HSET", "HLEN", lambda number, member: (member, number), ("HGETALL",), 2),
    "list": Kind("RPUSH", "LLEN", lambda _, member: (member,), ("LRANGE", 0, -1), 1),
    "zset": Kind("ZADD", "ZCARD", lambda number, member: (number, member),
                 ("ZRANGE", 0, -1, "WITHSCORES"), 2),
}


@dataclass(frozen=True)
class BigKey:
    """Written through keycap when it is first needed, and kept for the case's other rows."""

    kind: str
    form: str
    size: int

    @property
    def name(self) -> str:
        return f"{self.form}:{self.size}:{self.kind}"

    def prepare(self, target: Target) -> None:
        redis, kind = target.backend.ports[0], KINDS[self.kind]
        if call(redis, "EXISTS", self.name) == "1":
            return
        with connect(target.port) as connection:
            for first in range(0, self.size, _ELEMENTS_A_WRITE):
                numbers = range(first, min(first + _ELEMENTS_A_WRITE, self.size))
                words = (word for n in numbers for word in kind.element(n, f"m{n:012}"))
                Exchange.of(encode(kind.add, self.name, *words), [rb":\d+"]).run(connection)
        if (call(redis, "TYPE", self.name) == "stream") != (self.form == SPLIT):
            raise BenchError(f"{self.name} is not {self.form}; is --scale too small?")


@dataclass(frozen=True)
class OnBigKey:
    """One command from redis-benchmark, with random members that the key has."""

    key: BigKey
    command: tuple[Word, ...]
    clients: int = 50
    pipeline: int = 16

    def __call__(self, target: Target, requests: int) -> Sample:
        self.key.prepare(target)
        batch = self.clients * self.pipeline
        return redis_benchmark(target, max(1, requests // batch) * batch, [
            "-c", self.clients, "-P", self.pipeline, "-r", self.key.size,
            self.command[0], self.key.name, *self.command[1:]])


@dataclass(frozen=True)
class RoundTrips:
    """With one client and no pipeline, each of Redis's socket reads is a round trip."""

    key: BigKey
    command: tuple[Word, ...]

    def __call__(self, target: Target, requests: int) -> Sample:
        def reads() -> int:
            return int(info(target.backend.ports[0], "stats")["total_reads_processed"])

        self.key.prepare(target)
        requests = max(requests, 2000)  # so that the measuring's own reads do not count
        before = reads()
        sample = OnBigKey(self.key, self.command, clients=1, pipeline=1)(target, requests)
        return sample | {Figure.ROUND_TRIPS: (reads() - before) / requests}


def _worst_get(port: int, done: threading.Event) -> float:
    """In milliseconds. It pauses between GETs, to leave the core to Redis."""
    get = Exchange.of(encode("GET", "small"), literal(bulk(VALUE)))
    worst = 0.0
    with connect(port) as connection:
        while not done.wait(0.0002):
            start = time.perf_counter()
            get.run(connection)
            worst = max(worst, time.perf_counter() - start)
    return worst * 1000


def _time_beside_gets(port: int, request: bytes, opening: bytes) -> tuple[float, float]:
    """The request's seconds, and the neighbour's worst wait. Parsing would delay the neighbour."""
    end = bulk("the end")
    buffer = bytearray(1 << 16)
    with connect(port) as connection, beside(_worst_get, port) as neighbour:
        time.sleep(0.05)
        start = time.perf_counter()
        connection.sendall(request + encode("ECHO", "the end"))
        first = last = connection.recv(len(buffer))
        while not last.endswith(end) and (length := connection.recv_into(buffer)):
            last = last[-len(end):] + buffer[max(0, length - len(end)):length]
        seconds = time.perf_counter() - start
        time.sleep(0.2)  # Redis may still be freeing memory
    if not first.startswith(opening) or not last.endswith(end):
        raise BenchError(f"expected {opening!r}, got {first[:200]!r}")
    return seconds, neighbour.result()


@dataclass(frozen=True)
class ReadAndDelete:
    """A copy of the stored keys waits in another database, and takes their place afterwards."""

    key: BigKey

    def __call__(self, target: Target, requests: int) -> Sample:
        redis, name, kind = target.backend.ports[0], self.key.name, KINDS[self.key.kind]
        self.key.prepare(target)
        call(target.port, "SET", "small", VALUE)
        call(redis, "EVAL", _FOR_EACH_STORED % "'COPY', key, key, 'DB', 1", 0, 0, f"{name}*")
        size = int(call(target.port, kind.length, name))
        seconds, during_read = _time_beside_gets(
            target.port, encode(kind.whole_read[0], name, *kind.whole_read[1:]),
            b"*%d\r\n" % (size * kind.replies_an_element))
        _, during_delete = _time_beside_gets(target.port, encode("DEL", name), b":1\r\n")
        call(redis, "EVAL", _FOR_EACH_STORED % "'MOVE', key, 0", 0, 1, f"{name}*")
        if self.key.form == SPLIT:
            time.sleep(1)  # keycap notices an outside change within a second
        return {Figure.SECONDS: seconds, Figure.READ_WAIT: during_read,
                Figure.DELETE_WAIT: during_delete}


def _orders(seed: int) -> str:
    """About 500 KB of JSON, as an API's list of orders would be."""
    dice = random.Random(seed)
    return json.dumps([{
        "id": f"{dice.getrandbits(64):016x}", "customer": dice.randrange(10**6),
        "status": dice.choice(["open", "paid", "shipped", "returned"]),
        "created_at": 1_700_000_000 + dice.randrange(10**7),
        "items": [{"sku": f"SKU-{dice.randrange(10**5):05}", "quantity": dice.randint(1, 5),
                   "price": dice.randrange(10**4) / 100} for _ in range(dice.randint(1, 4))],
    } for _ in range(2000)])


@dataclass(frozen=True)
class StoredJson:
    prefix: str

    def __call__(self, target: Target, requests: int) -> Sample:
        for number in range(max(1, requests)):
            name, document = f"{self.prefix}:{number}", _orders(number)
            call(target.port, "SET", name, document)
            if call(target.port, "GET", name) != document:
                raise BenchError("a document came back changed")
        memory = call(target.backend.ports[0], "EVAL", _FOR_EACH_STORED % "'MEMORY', 'USAGE', key",
                      0, 0, f"{self.prefix}:*")
        return {Figure.STORED: int(memory) / 1024}
