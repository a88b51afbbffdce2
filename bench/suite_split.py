"""Split keys against unsplit ones. One keycap serves both: only its prefixes have rules."""

from collections.abc import Callable

from loads import GET, GROWING_WRITES, RANDOM, SET, Commands
from meter import Figure
from plan import TIGHT_RULE, Case, Lineup, Medians, Ratio, Row, quotient
from proxies import Keycap
from split_loads import SPLIT, UNSPLIT, BigKey, OnBigKey, ReadAndDelete, RoundTrips, StoredJson
from wire import Word

_SPLIT_RULE = f"{TIGHT_RULE}, action: split"
_RULES = (_SPLIT_RULE.replace('""', f'"{SPLIT}:"'),
          'prefix: "pieces:", max_bytes: 64KiB, action: split',
          'prefix: "compressed:", max_bytes: 64KiB, action: split, compress: true')
_MEMBER = f"m{RANDOM}"


def _label(command: str, key: BigKey) -> str:
    return f"{command}, {key.form}, {key.size:,}"


def _cost_ratio(title: str, over: str, under: str, at_most: float | None = None) -> Ratio:
    def compute(medians: Medians) -> float:
        first, second = (medians[row][Figure.PROXY_CPU] + medians[row][Figure.REDIS_CPU]
                         for row in (over, under))
        return first / second
    return Ratio(f"keycap's and Redis's CPU, {title}", compute, at_most=at_most)


class _TypeCase:
    """Gathers the rows and ratios of one type."""

    def __init__(self, lineup: Lineup, kind: str) -> None:
        self.case = Case(kind, [], [])
        self.sizes = [int(size * lineup.scale) for size in (100_000, 1_000_000)]
        self._proxy = Keycap(lineup.binary, _RULES)

    def _keys(self, form: str) -> list[BigKey]:
        return [BigKey(self.case.name, form, size) for size in self.sizes]

    def at_both_sizes(self, name: str, command: Callable[[int], tuple[Word, ...]], requests: int,
                      at_most: float = 2) -> None:
        small, large = keys = self._keys(SPLIT)
        self.case.rows.extend(
            Row(_label(name, key), self._proxy, OnBigKey(key, command(key.size)), requests)
            for key in keys)
        self.case.ratios.append(_cost_ratio(f"{name} at ten times the size", _label(name, large),
                                            _label(name, small), at_most))

    def against_unsplit(self, name: str, command: tuple[Word, ...]) -> None:
        self.at_both_sizes(name, lambda _: command, 60_000, at_most=1.25)
        for split, unsplit in zip(self._keys(SPLIT), self._keys(UNSPLIT)):
            self.case.rows.append(
                Row(_label(name, unsplit), self._proxy, OnBigKey(unsplit, command), 150_000))
            self.case.ratios.append(Ratio(
                f"throughput of {name} at {split.size:,}, split ÷ unsplit",
                quotient(Figure.THROUGHPUT, _label(name, split), _label(name, unsplit)),
                at_least=1 / 3))
        alone = _label(f"{name} alone", split)
        self.case.rows.append(Row(alone, self._proxy, RoundTrips(split, command), 2000))
        # The margin is for keycap's own traffic.
        self.case.ratios.append(Ratio(f"round trips to Redis for one {name}",
                                      lambda medians: medians[alone][Figure.ROUND_TRIPS],
                                      at_most=1.05))

    def beside_a_neighbour(self, each: float | None = None, both: float | None = None) -> Case:
        keys = [self._keys(form)[-1] for form in (UNSPLIT, SPLIT)]
        unsplit, split = names = [_label("read all, delete", key) for key in keys]
        self.case.rows.extend(Row(name, self._proxy, ReadAndDelete(key), 1)
                              for name, key in zip(names, keys))

        def shorter(during: str, goal: float | None, *figures: Figure) -> Ratio:
            title = f"neighbour's worst wait during {during}, unsplit ÷ split"
            return Ratio(title, lambda medians: (
                max(medians[unsplit][figure] for figure in figures)
                / max(medians[split][figure] for figure in figures)), at_least=goal)

        self.case.ratios.extend([shorter("the read", each, Figure.READ_WAIT),
                                 shorter("the delete", each, Figure.DELETE_WAIT),
                                 shorter("both", both, Figure.READ_WAIT, Figure.DELETE_WAIT)])
        return self.case


def _hash_case(lineup: Lineup) -> Case:
    plan = _TypeCase(lineup, "hash")
    plan.against_unsplit("HGET", ("HGET", _MEMBER))
    plan.against_unsplit("HSET", ("HSET", _MEMBER, RANDOM))
    return plan.beside_a_neighbour(both=50)


def _list_case(lineup: Lineup) -> Case:
    """The pops undo the pushes, so the size stays within a fifth of its label."""
    plan = _TypeCase(lineup, "list")
    plan.at_both_sizes("RPUSH", lambda _: ("RPUSH", _MEMBER), 16_000)
    plan.at_both_sizes("LPOP", lambda _: ("LPOP",), 16_000)
    plan.at_both_sizes("LRANGE of the middle 100",
                       lambda size: ("LRANGE", size // 2, size // 2 + 99), 4000)
    return plan.beside_a_neighbour(each=20)


def _zset_case(lineup: Lineup) -> Case:
    plan = _TypeCase(lineup, "zset")
    plan.at_both_sizes("ZADD", lambda _: ("ZADD", RANDOM, _MEMBER), 8000)
    plan.at_both_sizes("ZSCORE", lambda _: ("ZSCORE", _MEMBER), 16_000)
    plan.at_both_sizes("ZRANK", lambda _: ("ZRANK", _MEMBER), 8000)
    plan.at_both_sizes("top 100", lambda _: ("ZREVRANGE", 0, 99, "WITHSCORES"), 2400)
    return plan.beside_a_neighbour(each=20)


def _small_key_cases(lineup: Lineup) -> list[Case]:
    proxies = {"no rule": Keycap(lineup.binary), "split rule": lineup.keycap(_SPLIT_RULE)}
    return [Case(f"small-{name}-p16",
                 [Row(label, proxy, Commands(command, 16), 100_000)
                  for label, proxy in proxies.items()],
                 [_cost_ratio("split rule ÷ no rule", "split rule", "no rule")])
            for name, command in {"get": GET, "set": SET, "hset": GROWING_WRITES["hash"]}.items()]


def _json_case(lineup: Lineup) -> Case:
    rows = [Row(name, Keycap(lineup.binary, _RULES), StoredJson(name), 10)
            for name in (UNSPLIT, "pieces", "compressed")]
    return Case("json", rows, [
        Ratio(f"Redis memory, {name} ÷ unsplit", quotient(Figure.STORED, name, UNSPLIT))
        for name in ("pieces", "compressed")])


def split(lineup: Lineup) -> list[Case]:
    return [_hash_case(lineup), _list_case(lineup), _zset_case(lineup),
            *_small_key_cases(lineup), _json_case(lineup)]
