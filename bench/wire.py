"""Just enough of a RESP2 client to set a run up and read its statistics."""

import socket
import ssl
from pathlib import Path

from processes import HOST, BenchError

Word = str | int | bytes


def bulk(word: Word) -> bytes:
    data = word if isinstance(word, bytes) else str(word).encode()
    return b"$%d\r\n%b\r\n" % (len(data), data)


def encode(*words: Word) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def connect(port: int, ca: Path | None = None) -> socket.socket:
    """Speaks TLS when it is given a certificate to trust."""
    connection = socket.create_connection((HOST, port), timeout=20)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if ca is None:
        return connection
    return ssl.create_default_context(cafile=ca).wrap_socket(connection, server_hostname=HOST)


def call(port: int, *words: Word, ca: Path | None = None) -> str:
    """Runs one command whose reply is a status, a number or a string."""
    with connect(port, ca) as connection, connection.makefile("rb") as replies:
        connection.sendall(encode(*words))
        line = replies.readline().decode().rstrip()
        if line.startswith(("+", ":")):
            return line[1:]
        if line.startswith("$") and line != "$-1":
            return replies.read(int(line[1:])).decode()
        raise BenchError(f"{words[0]!r} got {line or 'no reply'}")


def info(port: int, section: str) -> dict[str, str]:
    lines = call(port, "INFO", section).splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)
