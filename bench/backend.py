"""The Redis behind the proxies: one server, or a cluster of three."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from processes import HOST, LOAD_CORE, Process, free_port, wait_until
from wire import Word, call

SINGLE, CLUSTER = "single", "cluster"
_SLOT_RANGES = ((0, 5460), (5461, 10922), (10923, 16383))


class Backend:
    """Its servers run until `cleanup` closes. With `tls`, one server also has a TLS port."""

    def __init__(self, topology: str, tls: bool, folder: Path, cleanup: ExitStack) -> None:
        self.topology = topology
        self.folder = folder
        self.certificate, self.key = folder / "cert.pem", folder / "key.pem"
        self.tls_port = free_port() if tls else 0
        self.ports: list[int] = []
        self.processes: list[Process] = []
        self._cleanup = cleanup
        if topology == CLUSTER:
            self._start_cluster()
        else:
            self._start_server(self._set_up_tls() if tls else {})

    def call_all(self, *words: Word) -> list[str]:
        return [call(port, *words) for port in self.ports]

    def _start_server(self, settings: dict[str, object]) -> int:
        port = free_port()
        command: list[object] = [
            "redis-server", "--port", port, "--bind", HOST, "--dir", self.folder, "--save", "",
            "--maxclients", 11000, "--tcp-backlog", 4096,
            "--latency-tracking-info-percentiles", 99, 100]
        for name, value in settings.items():
            command += [f"--{name}", value]
        process = Process(command, LOAD_CORE, self.folder / f"redis-{port}.log")
        self._cleanup.callback(process.stop)
        wait_until("Redis", lambda: call(port, "PING") == "PONG")
        self.ports.append(port)
        self.processes.append(process)
        return port

    def _start_cluster(self) -> None:
        for first, last in _SLOT_RANGES:
            bus_port = free_port()
            port = self._start_server({"cluster-enabled": "yes", "cluster-port": bus_port,
                                       "cluster-config-file": f"nodes-{first}.conf"})
            call(port, "CLUSTER", "ADDSLOTSRANGE", first, last)
            for earlier in self.ports[:-1]:
                call(earlier, "CLUSTER", "MEET", HOST, port, bus_port)
        wait_until("the cluster", lambda: all(
            "cluster_state:ok" in state for state in self.call_all("CLUSTER", "INFO")))

    def _set_up_tls(self) -> dict[str, object]:
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{HOST}",
             "-keyout", self.key, "-out", self.certificate], check=True, capture_output=True)
        return {"tls-port": self.tls_port, "tls-cert-file": self.certificate,
                "tls-key-file": self.key, "tls-auth-clients": "no"}
