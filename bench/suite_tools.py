"""keycap scan and keycap rdb against Redis's own tools, on a million mixed keys."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from backend import Backend
from meter import Figure, Sample, metered
from plan import Case, Lineup, Ratio, Row, quotient
from processes import HOST, PROXY_CORE, BenchError
from proxies import Target
from wire import call

# Of each hundred keys: 70 strings of 40 to 200 bytes, 10 hashes, 7 lists, 6 sets, 6 sorted sets and
# a stream. A collection has 1 to 19 elements, and about one in 10,000 has 20,000.
_FILL = """
for number = tonumber(ARGV[1]), tonumber(ARGV[2]) do
    local share, text = number % 100, redis.sha1hex(number)
    local size = number % 10007 == 0 and 20000 or 1 + number % 19
    if share < 70 then
        redis.call('SET', 'session:' .. number, text:rep(1 + number % 5))
        size = 0
    end
    for i = 1, size do
        local word = text:sub(1 + i % 30, 8 + i % 30) .. i
        if share < 80 then redis.call('HSET', 'user:' .. number, 'field' .. i, word)
        elseif share < 87 then redis.call('RPUSH', 'feed:' .. number, word)
        elseif share < 93 then redis.call('SADD', 'tags:' .. number, word)
        elseif share < 99 then redis.call('ZADD', 'rank:' .. number, i, word)
        else redis.call('XADD', 'events:' .. number, '*', 'event', word) end
    end
end
return 1
"""
_KEYS_A_SCRIPT = 50_000


def _fill_and_save(port: int, keys: int) -> None:
    if int(call(port, "DBSIZE")) == keys:
        return
    for first in range(1, keys + 1, _KEYS_A_SCRIPT):
        call(port, "EVAL", _FILL, 0, first, min(first + _KEYS_A_SCRIPT - 1, keys))
    call(port, "SAVE")


@dataclass(frozen=True)
class Tool:
    """A program that reads every key. Its output must hold `proof`, with their number for {}."""

    command: Callable[[Backend], list[object]]
    proof: str

    def __call__(self, target: Target, keys: int) -> Sample:
        _fill_and_save(target.port, keys)
        usage = target.backend.folder / "usage"
        # A child of this process would start with this process's peak memory.
        command = ["taskset", "-c", PROXY_CORE, "time", "-o", usage, "-f", "%M %U %S",
                   *self.command(target.backend)]
        with metered(target, keys) as sample:
            start = time.perf_counter()
            result = subprocess.run([*map(str, command)], capture_output=True, text=True,
                                    timeout=300, check=False)
            sample[Figure.SECONDS] = time.perf_counter() - start
        if result.returncode != 0 or self.proof.format(keys) not in result.stdout:
            raise BenchError(f"it did not read every key: {result.stdout[-300:]}{result.stderr}")
        peak_kib, user, system = map(float, usage.read_text().split())
        return sample | {Figure.TOOL_CPU: user + system, Figure.PEAK: peak_kib / 1024}


def tools(lineup: Lineup) -> list[Case]:
    ours = "{:,} keys in"
    programs = {
        "keycap scan": Tool(
            lambda backend: [lineup.binary, "scan", f"--backend={HOST}:{backend.ports[0]}"], ours),
        "redis-cli --memkeys": Tool(
            lambda backend: ["redis-cli", "-h", HOST, "-p", backend.ports[0], "--memkeys"],
            "Sampled {} keys"),
        "keycap rdb": Tool(
            lambda backend: [lineup.binary, "rdb", backend.folder / "dump.rdb"], ours),
        "redis-check-rdb": Tool(
            lambda backend: ["redis-check-rdb", backend.folder / "dump.rdb"], "{} keys read"),
    }
    rivals = {"keycap scan": "redis-cli --memkeys", "keycap rdb": "redis-check-rdb"}
    rows = [Row(name, None, program, 1_000_000) for name, program in programs.items()]
    return [Case("mixed-keys", rows, [
        *(Ratio(f"time, {rival} ÷ {name}", quotient(Figure.SECONDS, rival, name), at_least=2)
          for name, rival in rivals.items()),
        Ratio("keycap rdb's peak memory, MiB",
              lambda medians: medians["keycap rdb"][Figure.PEAK], at_most=64),
    ])]
