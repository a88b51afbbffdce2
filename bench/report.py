"""Results as Markdown tables."""

from collections.abc import Iterator

from meter import Figure
from plan import Case, Medians, Ratio

Results = list[tuple[Case, Medians]]


def _table(labels: list[str], numbers: list[str], rows: list[list[str]]) -> str:
    """Columns of `labels` come first and are aligned left; those of `numbers` right."""
    if not rows:
        return ""
    heading = labels + numbers
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    rule = ["-" * (width - 1) + ("-" if index < len(labels) else ":")
            for index, width in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (cell.ljust(width) if index < len(labels) else cell.rjust(width)
                  for index, (cell, width) in enumerate(zip(cells, widths)))
        return f"| {' | '.join(padded)} |\n"

    return "".join(map(line, [heading, rule, *rows])) + "\n"


def _figures(results: Results) -> str:
    samples = [(case.name, name, sample) for case, medians in results
               for name, sample in medians.items()]
    shown = [figure for figure in Figure if any(figure in sample for _, _, sample in samples)]
    rows = [[case, name, *(format(sample[figure], figure.value[1]) if figure in sample else ""
                           for figure in shown)] for case, name, sample in samples]
    return _table(["Load", "Row"], [figure.value[0] for figure in shown], rows)


def _verdict(ratio: Ratio, value: float) -> list[str]:
    if ratio.at_least is not None:
        return [f"at least {ratio.at_least:.3g}", "yes" if value >= ratio.at_least else "NO"]
    if ratio.at_most is not None:
        return [f"at most {ratio.at_most:g}", "yes" if value <= ratio.at_most else "NO"]
    return ["", ""]


def _ratio_rows(results: Results) -> Iterator[list[str]]:
    for case, medians in results:
        for ratio in case.ratios:
            try:
                value = ratio.compute(medians)
            except LookupError:
                continue
            yield [case.name, ratio.name, f"{value:.2f}", *_verdict(ratio, value)]


def section(title: str, results: Results) -> str:
    ratios = _table(["Load", "Ratio"], ["Measured", "Goal", "Met"], list(_ratio_rows(results)))
    return f"## {title}\n\n{_figures(results)}{ratios}"
