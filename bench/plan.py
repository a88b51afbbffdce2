"""The shape of a suite: cases, the rows that each compares, and the ratios drawn from them."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from backend import SINGLE
from loads import Load
from meter import Figure, Sample
from proxies import Extra, Keycap, Predixy, Proxy, Twemproxy

Medians = dict[str, Sample]
PEERS = ("predixy", "twemproxy")
ROOMY_RULE = 'prefix: "", max_elements: 100000, max_bytes: 64MiB'
TIGHT_RULE = 'prefix: "", max_elements: 5000, max_bytes: 1MiB'


@dataclass(frozen=True)
class Row:
    name: str
    proxy: Proxy | None
    load: Load
    requests: int


@dataclass(frozen=True)
class Ratio:
    """`compute` raises LookupError when a row that it needs was not run."""

    name: str
    compute: Callable[[Medians], float]
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Case:
    """With `fresh`, every sample is taken from a proxy that has just started."""

    name: str
    rows: list[Row]
    ratios: list[Ratio] = field(default_factory=list)
    fresh: bool = False


@dataclass(frozen=True)
class Lineup:
    """The proxies that this run can put in front of one topology."""

    topology: str
    binary: Path
    extras: dict[str, Extra]
    scale: float
    rule: str = ROOMY_RULE

    def keycap(self, rule: str = "", copies: int = 1) -> Keycap:
        return Keycap(self.binary, (rule or self.rule,), copies)

    def proxies(self, twemproxy_buffer: int) -> dict[str, Proxy]:
        """twemproxy cannot follow a cluster, and an extra proxy is given one server."""
        proxies: dict[str, Proxy] = {"keycap": self.keycap()}
        if shutil.which("predixy"):
            proxies["predixy"] = Predixy()
        if self.topology == SINGLE:
            if shutil.which("nutcracker"):
                proxies["twemproxy"] = Twemproxy(twemproxy_buffer)
            proxies.update(self.extras)
        return proxies


@dataclass(frozen=True)
class Suite:
    """`topologies` are those it can run on; `usual` are those it runs on when none is named."""

    title: str
    cases: Callable[[Lineup], list[Case]]
    topologies: tuple[str, ...] = (SINGLE,)
    usual: tuple[str, ...] = (SINGLE,)
    tls: bool = False


def quotient(figure: Figure, over: str, under: str) -> Callable[[Medians], float]:
    return lambda medians: medians[over][figure] / medians[under][figure]


def best_peer(medians: Medians, figure: Figure) -> float:
    return sorted(medians[name][figure] for name in PEERS if name in medians)[0]


def against_peers(name: str, lineup: Lineup, load: Load, requests: int, goal: float | None = None,
                  only: Collection[str] = (), twemproxy_buffer: int = 512) -> Case:
    """`only` names the proxies that can serve the load, when some cannot."""
    rows = [Row(label, proxy, load, requests)
            for label, proxy in lineup.proxies(twemproxy_buffer).items()
            if label in only or not only]

    def lead_of(label: str, at_least: float | None) -> Ratio:
        return Ratio(f"best peer's CPU ÷ {label}'s", lambda medians: (
            best_peer(medians, Figure.PROXY_CPU) / medians[label][Figure.PROXY_CPU]), at_least)

    return Case(name, rows, [lead_of("keycap", goal),
                             *(lead_of(extra, None) for extra in lineup.extras)])


def cpu_ratio(over: str, under: str, at_most: float | None = None) -> Ratio:
    return Ratio(f"keycap's CPU, {over} ÷ {under}", quotient(Figure.PROXY_CPU, over, under),
                 at_most=at_most)
