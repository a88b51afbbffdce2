"""Loads that vary one thing: the type, the size of a value or a reply, or a client's life."""

from dataclasses import dataclass

from drivers import Exchange, redis_benchmark
from loads import CLIENTS, GET, KEY, SET, Commands
from meter import Sample
from proxies import Target
from wire import connect, encode


@dataclass(frozen=True)
class OnFilledKeys:
    """Requests on keys that have each had the write `fill`."""

    commands: Commands
    fill: tuple[str, ...]

    def __call__(self, target: Target, requests: int) -> Sample:
        target.backend.call_all("FLUSHALL")
        keys = [f"key:{number:012}" for number in range(self.commands.keys)]
        writes = b"".join(encode(*(key if word == KEY else word for word in self.fill))
                          for key in keys)
        reply = [rb"\$\d+", rb"[\d-]+"] if self.fill[0] == "XADD" else [rb"(?::\d+|\+OK)"]
        with connect(target.port) as connection:
            Exchange(writes, *Exchange.replies(reply, len(keys))).run(connection)
        self.commands.send(target, requests // 10)
        return self.commands.send(target, requests)


@dataclass(frozen=True)
class Values:
    """redis-benchmark's own "set" or "get" test, on one key."""

    test: str
    size: int
    clients: int
    pipeline: int = 1

    def __call__(self, target: Target, requests: int) -> Sample:
        self._send(target, "set", requests // 10)
        return self._send(target, self.test, requests)

    def _send(self, target: Target, test: str, requests: int) -> Sample:
        whole_batches = max(self.clients, requests // self.pipeline) * self.pipeline
        return redis_benchmark(target, whole_batches, [
            "-c", self.clients, "-P", self.pipeline, "-d", self.size, "-t", test])


def brief_visits(target: Target, requests: int) -> Sample:
    """Each request has a connection of its own."""
    commands = Commands(SET, 1)
    commands.prepare(target)
    return redis_benchmark(target, requests, ["-c", CLIENTS, "-k", 0, "-r", commands.keys, *GET])
