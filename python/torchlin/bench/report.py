"""The result of a benchmark, as tables and as JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rich import box, filesize
from rich.table import Table
from rich.text import Text

from torchlin.bench.timing import Latency
from torchlin_conversion.report import printable

if TYPE_CHECKING:
    from torchlin.bench.profile import Layer

OURS = "torchlin"
_VERDICTS = {True: "right", False: "WRONG", None: "unchecked"}
_MODE_VERDICTS = {True: "in bound", False: "OUT OF BOUND", None: "unchecked"}


@dataclass
class Entry:
    name: str
    #: Whether its results match the reference; None if there is none, or if it did not run.
    correct: bool | None
    note: str = ""
    latency: Latency | None = None
    #: The RMS of its difference from the first entry's results, over their deviation.
    error: float | None = None
    #: The size of a mode's ``.vmfb``.
    file_bytes: int | None = None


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
    #: torchlin's. None if the entries are its modes.
    mode: str | None = "highest"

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

    def _mode_row(self, entry: Entry) -> list[str]:
        if entry.latency is None:
            return [entry.name, "failed"]
        return [
            entry.name,
            _MODE_VERDICTS[entry.correct],
            duration(entry.latency.median),
            f"{entry.latency.spread:.1%}",
            f"{1 / (self.speedup(entry) or 1):.2f}x",
            filesize.decimal(entry.file_bytes or 0),
            "other shapes" if entry.error is None else f"{entry.error:.1e}",
        ]

    def _entry_table(self) -> Table:
        if self.mode is None:
            numbers = ["median", "spread", "speed", "file", "RMS error"]
            return _table(["mode", "results"], numbers, list(map(self._mode_row, self.entries)))
        numbers = ["median", "spread", "fastest", "calls", "speedup"]
        return _table(["runtime", "results"], numbers, list(map(self._row, self.entries)))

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
        mode = "" if self.mode in (None, "highest") else f", torchlin with {self.mode}"
        yield Text(printable(f"{self.model}({', '.join(self.inputs)}) on {threads}{mode}"))
        yield self._entry_table()
        for entry in self.entries:
            if entry.note:
                yield Text(printable(f"{entry.name}: {entry.note}"))
        if self.layers:
            yield self._layer_table()
