"""torchlin's modes that trade accuracy for speed, as contenders."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torchlin
from benchmarks.harness.records import HIGH, INT4, INT8, MEDIUM


@dataclass(frozen=True)
class Mode:
    #: For ``torchlin.compile``.
    options: dict[str, str]
    #: On the RMS error of a result, over its standard deviation.
    bound: float


MODES = {
    HIGH: Mode({"precision": "high"}, 5e-3),
    MEDIUM: Mode({"precision": "medium"}, 5e-2),
    INT8: Mode({"quantize": "int8"}, 8e-2),
    INT4: Mode({"quantize": "int4"}, 0.5),
}


class ModeFiles:
    """One model's module in each mode, compiled when it is first needed."""

    def __init__(self, source: Path, exact: Path, **options: Any) -> None:
        self._source = source
        self._exact = exact
        self._options = options

    def __getitem__(self, contender: str) -> Path:
        path = self._exact.with_stem(f"{self._exact.stem} {contender}")
        if not path.exists():
            options = self._options | MODES[contender].options
            torchlin.compile(self._source, threads=1, **options).save(path)
        return path

    def build(self, contenders: Iterable[str]) -> None:
        """A mode that fails here fails again in its race, where that costs no other its time."""
        for contender in contenders:
            with contextlib.suppress(Exception):
                self[contender]
