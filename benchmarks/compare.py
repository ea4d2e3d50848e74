"""Prints the ratios of two result files, the worst first: over 1, the second file is better.

Only torchlin's own figures count. Measure both files on one quiet machine.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.records import OURS, Record, Results
from benchmarks.report import markdown

#: The figures of a compile or of a call's memory that are compared.
_FIGURES = ("seconds", "CPU seconds", "seconds with new weights", "peak bytes", "torchlin bytes")
#: A row's case and measure, and its cost in seconds or bytes. None if it failed.
_Costs = dict[tuple[str, str], float | None]


def _costs_of(record: Record) -> Iterator[tuple[str, float | None]]:
    yield from ((name, record.figures[name]) for name in _FIGURES if name in record.figures)
    for race in record.races:
        for contender, entry in race.ours().items():
            parts = (
                race.step,
                contender.removeprefix(OURS).lstrip(", "),
                markdown.threads(race.threads),
            )
            yield ", ".join(filter(None, parts)), None if entry.fault else entry.median


def _costs(records: dict[str, Record]) -> _Costs:
    return {(name, key): x for name, record in records.items() for key, x in _costs_of(record)}


def _shown(cost: float | None, measure: str) -> str:
    if cost is None:
        return markdown.ratio(0)
    if measure.endswith("bytes"):
        return f"{markdown.number(cost / 1e6)} MB"
    return f"{markdown.number(cost * 1e3)} ms"


def _compare_section(
    first: dict[str, Record], second: dict[str, Record]
) -> tuple[str, dict[str, list[float]]]:
    """The table of the cases that both have, and the ratios of each measure."""
    old, new = _costs(first), _costs(second)
    keys = [key for key in old | new if key[0] in first and key[0] in second]
    # A case that failed as a whole has no races, so the other file's tell what it lacks.
    keys = [
        x for x in keys if (x in old or first[x[0]].failure) and (x in new or second[x[0]].failure)
    ]
    ratios = {key: old[key] / new[key] for key in keys if old.get(key) and new.get(key)}
    rows = [
        [
            *key,
            _shown(old.get(key), key[1]),
            _shown(new.get(key), key[1]),
            markdown.ratio(ratios[key]) if key in ratios else "",
        ]
        for key in sorted(keys, key=lambda key: ratios.get(key, 0))
    ]
    by_measure: dict[str, list[float]] = {}
    for (_, measure), ratio in ratios.items():
        by_measure.setdefault(measure, []).append(ratio)
    return markdown.table(["Case", "Step", "First", "Second", "Ratio"], rows), by_measure


def compare(first: Results, second: Results) -> str:
    details, summary = [], []
    for name in first.sections:
        table, by_measure = _compare_section(first.section(name), second.section(name))
        details.append(table and f"## {name}\n\n{table}")
        for measure, ratios in by_measure.items():
            figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
            summary.append([name, measure, str(len(ratios)), *map(markdown.ratio, figures)])
    headings = ["Work", "Step", "Cases", "Geometric mean", "Lowest", "Highest"]
    means = markdown.table(headings, summary) or "No case has a figure in both files."
    machines = f"The machines differ: {first.machine}; {second.machine}."
    return markdown.paragraphs(
        *details, f"## Summary\n\n{means}", machines if first.machine != second.machine else ""
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("files", nargs=2, type=Path, metavar="RESULTS")
    try:
        first, second = map(Results.load, parser.parse_args().files)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read the results: {error!r}")
    print(compare(first, second))


if __name__ == "__main__":
    main()
