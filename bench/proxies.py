"""What a load can be sent through, and how each of them is configured."""

import shlex
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent

from backend import CLUSTER, Backend
from processes import HOST, LOAD_CORE, PROXY_CORE, Process, free_port, wait_until
from wire import call


class Proxy(ABC):
    copies = 1
    tls = False
    has_all_cores = False

    @abstractmethod
    def command(self, port: int, backend: Backend, config: Path) -> list[object]:
        """Writes `config` if it needs one, and returns the command line."""


@dataclass(frozen=True)
class Keycap(Proxy):
    """With several copies the load goes through the first, and CPU is summed over all."""

    binary: Path
    rules: tuple[str, ...] = ()
    copies: int = 1
    tls: bool = False
    backend_tls: bool = False
    admin_port: int = 0
    threads: int = 1
    has_all_cores: bool = False

    def command(self, port: int, backend: Backend, config: Path) -> list[object]:
        seed = backend.tls_port if self.backend_tls else backend.ports[0]
        lines = [f"listen: {HOST}:{port}", f"threads: {self.threads}",
                 "limits: {clients: 11000}", "backend:", f'  nodes: ["{HOST}:{seed}"]']
        if self.backend_tls:
            lines.append(f'  tls: {{ca: "{backend.certificate}"}}')
        if self.tls:
            lines.append(f'tls: {{cert: "{backend.certificate}", key: "{backend.key}"}}')
        if self.admin_port:
            lines.append(f"admin: {HOST}:{self.admin_port}")
        if self.rules:
            lines += ["rules:", *(f"  - {{{rule}}}" for rule in self.rules)]
        config.write_text("\n".join(lines) + "\n")
        return [self.binary, "--config", config]


@dataclass(frozen=True)
class Twemproxy(Proxy):
    """It copies the rest of a buffer for each request, so deep pipelines want small buffers."""

    buffer_bytes: int

    def command(self, port: int, backend: Backend, config: Path) -> list[object]:
        config.write_text(dedent(f"""\
            bench:
              listen: {HOST}:{port}
              redis: true
              preconnect: true
              backlog: 4096
              distribution: modula
              servers:
                - {HOST}:{backend.ports[0]}:1
            """))
        return ["nutcracker", "--conf-file", config, "--mbuf-size", self.buffer_bytes,
                "--output", "/dev/stderr", "--verbose", 3, "--pid-file", f"{config}.pid",
                "--stats-addr", HOST, "--stats-port", free_port()]


@dataclass(frozen=True)
class Predixy(Proxy):
    def command(self, port: int, backend: Backend, config: Path) -> list[object]:
        servers = [f"+ {HOST}:{node}" for node in backend.ports]
        if backend.topology == CLUSTER:
            pool = ["ClusterServerPool {", "Servers {", *servers, "}", "}"]
        else:
            pool = ["StandaloneServerPool {", "RefreshMethod fixed", "Group only {", *servers,
                    "}", "}"]
        quiet = [f"Log{level}Sample 0" for level in ("Verb", "Debug", "Info", "Notice")]
        config.write_text("\n".join([f"Bind {HOST}:{port}", "WorkerThreads 1",
                                     "BufSize 16384", *quiet, *pool, ""]))
        return ["predixy", config]


@dataclass(frozen=True)
class Extra(Proxy):
    """Any other proxy: a command line with {port} and {backend_port} in it."""

    template: str

    def command(self, port: int, backend: Backend, config: Path) -> list[object]:
        return [*shlex.split(self.template.format(port=port, backend_port=backend.ports[0]))]


@dataclass
class Target:
    """Where a load connects: a running proxy, or Redis itself when `proxy` is None."""

    backend: Backend
    proxy: Proxy | None
    port: int = 0
    processes: list[Process] = field(default_factory=list)


class Stage:
    """Starts proxies on demand and keeps them for the next round."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._running: list[Target] = []

    def target(self, proxy: Proxy | None) -> Target:
        if proxy is None:
            return Target(self._backend, None, self._backend.ports[0])
        for target in self._running:
            if target.proxy == proxy:
                return target
        if isinstance(proxy, Keycap):
            # A keycap that sees another on its backend stops giving credit.
            self.stop(Keycap)
        return self._start(proxy)

    def stop(self, kind: type = Proxy) -> None:
        with ExitStack() as stopping:
            for target in [each for each in self._running if isinstance(each.proxy, kind)]:
                self._running.remove(target)
                for process in target.processes:
                    stopping.callback(process.stop)

    def _start(self, proxy: Proxy) -> Target:
        ports = [free_port() for _ in range(proxy.copies)]
        target = Target(self._backend, proxy, ports[0])
        self._running.append(target)
        cores = f"{LOAD_CORE},{PROXY_CORE}" if proxy.has_all_cores else str(PROXY_CORE)
        for port in ports:
            config = self._backend.folder / f"{type(proxy).__name__.lower()}-{port}.conf"
            command = proxy.command(port, self._backend, config)
            target.processes.append(Process(command, cores, config.with_suffix(".log")))
        for port, process in zip(ports, target.processes):
            self._await_writes(proxy, port, process)
        return target

    def _await_writes(self, proxy: Proxy, port: int, process: Process) -> None:
        """The three keys fall on the three nodes of a cluster."""
        certificate = self._backend.certificate if proxy.tls else None
        wait_until(type(proxy).__name__, lambda: process.has_ended() or all(
            call(port, "RPUSH", key, "x", ca=certificate) for key in "abc"))
