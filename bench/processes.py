"""Child processes, the two cores that they share, and what each of them costs."""

import ctypes
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

HOST = "127.0.0.1"
_CORES = sorted(os.sched_getaffinity(0))
PROXY_CORE, LOAD_CORE = _CORES[-1], _CORES[0]


class BenchError(Exception):
    """The run cannot give a true figure."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def wait_until(what: str, is_ready: Callable[[], bool]) -> None:
    """Polls through the errors that a server gives while it starts."""
    deadline = time.monotonic() + 15
    problem = ""
    while time.monotonic() < deadline:
        try:
            if is_ready():
                return
        except (OSError, BenchError) as error:
            problem = f": {error}"
        time.sleep(0.02)
    raise BenchError(f"gave up waiting for {what}{problem}")


class Process:
    """A server pinned to one core or a list of them, with its output kept in `log`."""

    def __init__(self, command: Sequence[object], core: int | str, log: Path) -> None:
        self._log = log
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                ["taskset", "-c", str(core), *map(str, command)],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def cpu_seconds(self) -> float:
        """User and kernel time of every thread, from the scheduler's nanosecond count."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self._child.pid, ctypes.byref(clock)) != 0:
            raise BenchError(f"process {self._child.pid} has no CPU clock")
        return time.clock_gettime(clock.value)

    def resident_bytes(self) -> int:
        rollup = Path(f"/proc/{self._child.pid}/smaps_rollup").read_text()
        return int(re.findall(r"^Rss: +(\d+)", rollup, re.MULTILINE)[0]) * 1024

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def stop(self) -> None:
        """Fails, with the end of the log, if the process did not last until now."""
        status = self._child.poll()
        self._child.kill()
        self._child.wait()
        if status is not None:
            tail = self._log.read_text(errors="replace")[-2000:]
            raise BenchError(f"{self._log.stem} ended early with status {status}:\n{tail}")
