"""The figures that a run gives, and the CPU meter that every load runs under."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from processes import Process
from proxies import Keycap, Target
from wire import info


class Figure(Enum):
    """In the order of a table's columns; each has a heading and a number format."""

    THROUGHPUT = "Requests a second", ",.0f"
    P99 = "p99, ms", ".2f"
    PROXY_CPU = "Proxy CPU a request, µs", ".3f"
    REDIS_CPU = "Redis CPU a request, µs", ".3f"
    ON_CREDIT = "Writes on credit", ".1%"
    MOVED = "Big values, MiB a second", ",.0f"
    COMMAND_P99 = "Redis's slowest command: p99, µs", ",.0f"
    COMMAND_MAX = "Redis's longest command, µs", ",.0f"
    CLIENT_BYTES = "Resident bytes an idle client", ",.0f"
    GROWTH = "Resident growth, KiB", ",.0f"
    ROUND_TRIPS = "Round trips a request", ".2f"
    SECONDS = "Time, s", ".2f"
    TOOL_CPU = "Its CPU, s", ".2f"
    PEAK = "Its peak memory, MiB", ",.1f"
    READ_WAIT = "Worst GET during the read, ms", ",.1f"
    DELETE_WAIT = "Worst GET during the delete, ms", ",.1f"
    STORED = "Redis memory, KiB", ",.0f"
    POLLS = "Dashboard polls", ".0f"


Sample = dict[Figure, float]


def _cpu_microseconds(processes: list[Process]) -> float:
    return sum(process.cpu_seconds() for process in processes) * 1e6


def _writes_by_path(target: Target) -> list[int]:
    """Writes on credit first, then the other ways in which keycap settles one."""
    if not isinstance(target.proxy, Keycap) or target.proxy.tls:
        return [0]
    counters = info(target.port, "keycap")
    return [int(counters[f"writes_{path}"])
            for path in ("on_credit", "guarded", "measured", "refused")]


@contextmanager
def metered(target: Target, requests: int) -> Iterator[Sample]:
    """Yields a sample, and adds to it what the body cost for each of its requests."""
    sample: Sample = {}
    writes_before = _writes_by_path(target)
    parties = {Figure.PROXY_CPU: target.processes, Figure.REDIS_CPU: target.backend.processes}
    cpu_before = {figure: _cpu_microseconds(group) for figure, group in parties.items() if group}
    yield sample
    for figure, before in cpu_before.items():
        sample[figure] = (_cpu_microseconds(parties[figure]) - before) / requests
    writes = [after - before for after, before in zip(_writes_by_path(target), writes_before)]
    if sum(writes):
        sample[Figure.ON_CREDIT] = writes[0] / sum(writes)
