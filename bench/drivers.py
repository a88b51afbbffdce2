"""The two load generators: redis-benchmark, and a lockstep driver for what it cannot send."""

import csv
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from meter import Figure, Sample, metered
from processes import HOST, BenchError
from proxies import Target


def redis_benchmark(target: Target, requests: int, arguments: Sequence[object]) -> Sample:
    """redis-benchmark exits at the first error reply, so a sample means that there was none."""
    command = ["redis-benchmark", "-h", HOST, "-p", target.port, "--csv", "-n", requests]
    if target.proxy and target.proxy.tls:
        command += ["--tls", "--cacert", target.backend.certificate]
    with metered(target, requests) as sample:
        result = subprocess.run([*map(str, [*command, *arguments])], capture_output=True,
                                text=True, timeout=300, check=False)
    if result.returncode != 0:
        raise BenchError(f"redis-benchmark failed: {result.stderr.strip()}")
    lines = [line for line in result.stdout.splitlines() if line.startswith('"')]
    row = next(csv.DictReader(lines))
    return sample | {Figure.THROUGHPUT: float(row["rps"]), Figure.P99: float(row["p99_latency_ms"])}


@dataclass(frozen=True)
class Exchange:
    """What a connection sends in each turn, and a pattern for each line that it must get."""

    request: bytes
    pattern: re.Pattern[bytes]
    line_count: int

    @staticmethod
    def of(request: bytes, lines: Sequence[bytes], times: int = 1) -> "Exchange":
        return Exchange(request * times, *Exchange.replies(lines, times))

    @staticmethod
    def replies(lines: Sequence[bytes], times: int) -> tuple[re.Pattern[bytes], int]:
        return re.compile(b"(?:%b\r\n){%d}" % (b"\r\n".join(lines), times)), len(lines) * times

    def expect(self, connection: socket.socket) -> None:
        reply = b""
        try:
            while reply.count(b"\n") < self.line_count and (more := connection.recv(65536)):
                reply += more
        except TimeoutError:
            pass
        if not self.pattern.fullmatch(reply):
            raise BenchError(f"expected {self.pattern.pattern[:200]!r}, got {reply[:200]!r}")

    def run(self, connection: socket.socket) -> None:
        connection.sendall(self.request)
        self.expect(connection)


def literal(reply: bytes) -> list[bytes]:
    """The line patterns that match exactly `reply`."""
    return [re.escape(line) for line in reply.splitlines()]


Client = tuple[socket.socket, Exchange]


def take_turn(clients: Sequence[Client]) -> list[float]:
    """Every client sends, then every client reads. Returns how long each waited, in seconds."""
    sent_at: list[float] = []
    for connection, exchange in clients:
        if exchange.request or not sent_at:
            sent_at.append(time.perf_counter())
            connection.sendall(exchange.request)
        else:
            sent_at.append(sent_at[-1])  # a subscriber waits from the publisher's write
    waits = []
    for (connection, exchange), start in zip(clients, sent_at):
        exchange.expect(connection)
        waits.append(time.perf_counter() - start)
    return waits


def lockstep(target: Target, clients: Sequence[Client], requests: int, per_turn: int) -> Sample:
    turns = max(1, requests // per_turn)
    with metered(target, turns * per_turn) as sample:
        start = time.perf_counter()
        waits = [wait for _ in range(turns) for wait in take_turn(clients)]
        sample[Figure.THROUGHPUT] = turns * per_turn / (time.perf_counter() - start)
    sample[Figure.P99] = statistics.quantiles(waits, n=100, method="inclusive")[-1] * 1000
    return sample
