"""The command line, and the order in which samples are taken."""

import argparse
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import report
from backend import CLUSTER, SINGLE, Backend
from meter import Figure, Sample
from plan import Case, Lineup, Medians, Suite
from processes import LOAD_CORE, PROXY_CORE, BenchError
from proxies import Extra, Stage
from suites import SUITES


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(error) from error


def _extra(text: str) -> tuple[str, Extra]:
    name, template = text.split("=", 1)
    return name, Extra(template)


def _parse_options() -> argparse.Namespace:
    listing = "".join(f"  {name:11}{suite.title}\n" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures keycap, and predixy and twemproxy (nutcracker) if they are on PATH.\n"
                    "Needs two cores, and redis-server and redis-benchmark 7.0 or later on PATH.\n"
                    "The tools suite also needs redis-cli, redis-check-rdb and GNU time.",
        epilog=f"suites:\n{listing}\n"
               "example:\n  bench/run core --topology single --load get-p128 --rounds 1")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all of them")
    add("--load", default=".*", type=_pattern, metavar="REGEX",
        help="only the loads whose whole name matches")
    add("--row", default=".*", type=_pattern, metavar="REGEX",
        help="only the rows whose whole name matches")
    add("--topology", choices=(SINGLE, CLUSTER), help="default: both for some suites, else single")
    add("--rounds", default=3, type=int, help="samples behind each median (default: 3)")
    add("--scale", default=1.0, type=float,
        help="multiplies the requests in a sample, and the data of tools and split")
    add("--keycap", default=Path(__file__).resolve().parents[1] / "build" / "keycap", type=Path,
        metavar="PATH", help="default: build/keycap")
    add("--extra", default=[], action="append", type=_extra, metavar="NAME=COMMAND",
        help="one more proxy for one server; COMMAND holds {port} and {backend_port}")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite named {unknown.pop()}; choose from {', '.join(SUITES)}")
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be above zero")
    return options


def _median(samples: list[Sample]) -> Sample:
    return {figure: statistics.median(values) for figure in Figure
            if (values := [sample[figure] for sample in samples if figure in sample])}


def _measure(case: Case, stage: Stage, options: argparse.Namespace) -> Medians:
    samples: dict[str, list[Sample]] = {row.name: [] for row in case.rows}
    for number in range(options.rounds):
        # Every other round runs backwards, so that drift favours no row.
        for row in case.rows[::-1 if number % 2 else 1]:
            if case.fresh:
                stage.stop()
            try:
                sample = row.load(stage.target(row.proxy), int(row.requests * options.scale))
            except (BenchError, OSError) as error:
                raise BenchError(f"{case.name}, {row.name}: {error}") from error
            samples[row.name].append(sample)
    return {name: _median(taken) for name, taken in samples.items()}


def _chosen_cases(suite: Suite, topology: str, options: argparse.Namespace) -> list[Case]:
    lineup = Lineup(topology, options.keycap.resolve(), dict(options.extra), options.scale)
    cases = [replace(case, rows=[row for row in case.rows if options.row.fullmatch(row.name)])
             for case in suite.cases(lineup)]
    return [case for case in cases if case.rows and options.load.fullmatch(case.name)]


def _run_suite(suite: Suite, topology: str, cases: list[Case], options: argparse.Namespace) -> str:
    results: report.Results = []
    with tempfile.TemporaryDirectory(prefix="keycap-bench-") as folder, ExitStack() as cleanup:
        backend = Backend(topology, suite.tls, Path(folder), cleanup)
        stage = Stage(backend)
        cleanup.callback(stage.stop)
        for case in cases:
            print(f"measuring {case.name} ({topology})", file=sys.stderr)
            backend.call_all("FLUSHALL")
            results.append((case, _measure(case, stage, options)))
    where = "one server" if topology == SINGLE else "a cluster of three"
    return report.section(f"{suite.title}: {where}", results)


def _preamble(options: argparse.Namespace) -> str:
    version = subprocess.check_output(["redis-server", "--version"], text=True).split(" sha=")[0]
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    return (f"{', '.join([version, *processor])}. Medians of {options.rounds} interleaved rounds. "
            "The proxy has one core; Redis and the load share another.\n")


def _run(options: argparse.Namespace) -> None:
    if PROXY_CORE == LOAD_CORE:
        raise BenchError("the proxy needs a core of its own: run this with two or more")
    jobs = [(suite, topology, cases)
            for suite in (SUITES[name] for name in options.suites or SUITES)
            for topology in ([options.topology] if options.topology else suite.usual)
            if topology in suite.topologies and (cases := _chosen_cases(suite, topology, options))]
    if not jobs:
        raise BenchError("no benchmark matches these options")
    os.sched_setaffinity(0, {LOAD_CORE})
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(_preamble(options))
    for suite, topology, cases in jobs:
        print(_run_suite(suite, topology, cases, options), end="", flush=True)


def main() -> None:
    # SIGTERM unwinds as Ctrl-C does, which stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(_parse_options())
    except (BenchError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
