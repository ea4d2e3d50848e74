"""The result of a benchmark, as tables and as JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from torchlin.bench.timing import Latency
from torchlin_conversion.report import printable

if TYPE_CHECKING:
    from torchlin.bench.profile import Layer

OURS = "torchlin"
_VERDICTS = {True: "right", False: "WRONG", None: "unchecked"}


@dataclass
class Entry:
    name: str
    #: Whether its results match the reference; None if there is none, or if it did not run.
    correct: bool | None
    note: str = ""
    latency: Latency | None = None


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.{2 if seconds < 10 * size else 1}f} {unit}"
    return f"{seconds * 1e6:.1f} us"


def _table(words: Sequence[str], numbers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """Cells are plain text: a name from a model is never markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


@dataclass
class Benchmark:
    model: str
    inputs: list[str]
    threads: int
    #: torchlin comes first.
    entries: list[Entry]
    layers: list[Layer]

    @property
    def passed(self) -> bool:
        """False if torchlin's results differ from the reference's."""
        return self.entries[0].correct is not False

    def speedup(self, entry: Entry) -> float | None:
        """torchlin's speed over that of ``entry``."""
        ours, theirs = self.entries[0].latency, entry.latency
        return theirs.median / ours.median if ours and theirs else None

    def to_json(self) -> str:
        data: dict[str, Any] = {"passed": self.passed, **dataclasses.asdict(self)}
        for entry, fields in zip(self.entries, data["entries"], strict=True):
            fields["speedup"] = self.speedup(entry)
        return json.dumps(data, indent=2)

    def _row(self, entry: Entry) -> list[str]:
        if (time := entry.latency) is None:
            return [entry.name, "failed"]
        figures = [duration(time.median), f"{time.spread:.1%}", duration(time.fastest)]
        speedup = "" if entry is self.entries[0] else f"{self.speedup(entry):.2f}x"
        return [entry.name, _VERDICTS[entry.correct], *figures, str(time.calls), speedup]

    def _layer_table(self) -> Table:
        total = sum(layer.seconds for layer in self.layers) or 1
        rows = []
        for layer in sorted(self.layers, key=lambda layer: -layer.seconds):
            row = [layer.name, layer.kind, duration(layer.seconds), f"{layer.seconds / total:.1%}"]
            if layer.flops and layer.seconds:
                row += [f"{layer.flops / layer.seconds / 1e9:.1f}", f"{layer.peak_share:.0%}"]
            rows.append(row)
        return _table(["layer", "kind"], ["time", "share", "GFLOP/s", "of peak"], rows)

    def __rich_console__(self, console: object, options: object) -> Iterator[Text | Table]:
        threads = f"{self.threads} thread{'s' * (self.threads != 1)}"
        yield Text(printable(f"{self.model}({', '.join(self.inputs)}) on {threads}"))
        numbers = ["median", "spread", "fastest", "calls", "speedup"]
        yield _table(["runtime", "results"], numbers, list(map(self._row, self.entries)))
        for entry in self.entries:
            if entry.note:
                yield Text(printable(f"{entry.name}: {entry.note}"))
        if self.layers:
            yield self._layer_table()
