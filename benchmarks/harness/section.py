"""A section of the benchmark, and the processes that run its cases."""

from __future__ import annotations

import functools
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.racing import reason
from benchmarks.harness.records import Case, Race, Record
from torchlin.onnx_backend.workers import Lost, run_isolated
from torchlin.system.host import usable_cores

#: Seconds for the files of one case, which may need a download or a build by Inductor.
_PREPARING_PATIENCE = 1800


@dataclass(frozen=True)
class Settings:
    #: Holds what is prepared once. Only a compile cache in it depends on torchlin.
    models: Path
    #: Holds what this run compiles.
    scratch: Path
    threads: Sequence[int] = (1, 2)
    #: Multiplies the rounds of each race.
    effort: float = 1.0
    #: Also whether torchlin's modes run, which an older commit may lack.
    has_peers: bool = True

    def compiled(self, name: str) -> Path:
        return self.scratch / f"{name.replace('/', '-')}.vmfb"


#: The races of a case, or its figures.
Measured = list[Race] | dict[str, float]
Step = Callable[[str, Settings], Any]


@dataclass(frozen=True)
class Section:
    cases: Mapping[str, Case]
    measure: Callable[[str, Settings], Measured]
    #: Seconds after which a case counts as hung.
    patience: float
    #: Writes a case's files to ``Settings.models``, unless they are there.
    prepare: Step | None = None
    #: Does a case's untimed work. Several cases do that at once, before any is timed.
    build: Step | None = None
    #: Whether one process may measure case after case.
    shares_process: bool = False

    def prepared(self, names: Sequence[str], settings: Settings) -> dict[str, str]:
        """Prepares the cases, and gives the reason of each that failed."""
        if self.prepare is None:
            return {}
        return _failures(_each(self.prepare, names, settings, 1, _PREPARING_PATIENCE))

    def run(self, names: Sequence[str], settings: Settings) -> Iterator[tuple[str, Record]]:
        """Gives each case's record as it ends. One that raises, crashes or hangs stops no other."""
        failures = self.prepared(names, settings)
        if self.build is not None:
            ready = [name for name in names if name not in failures]
            failures |= _failures(_each(self.build, ready, settings, usable_cores(), self.patience))
        for name, failure in failures.items():
            yield name, Record(self.cases[name], failure=failure)
        ready = [name for name in names if name not in failures]
        for batch in [ready] if self.shares_process else [[name] for name in ready]:
            for name, outcome in _each(self.measure, batch, settings, 1, self.patience):
                yield name, _record(self.cases[name], outcome)


def _record(case: Case, outcome: Measured | Lost) -> Record:
    if isinstance(outcome, Lost):
        return Record(case, failure=str(outcome))
    return Record(case, figures=outcome) if isinstance(outcome, dict) else Record(case, outcome)


def _attempt(step: Step, settings: Settings, name: str) -> Any:
    os.environ["TORCHLIN_CACHE"] = str(settings.scratch / "cache")
    try:
        return step(name, settings)
    except Exception as error:
        traceback.print_exc()
        return Lost(reason(error))


def _each(
    step: Step, names: Sequence[str], settings: Settings, processes: int, patience: float
) -> Iterator[tuple[str, Any]]:
    """Runs ``step`` in forks of this process, which so imports the libraries only once."""
    work = functools.partial(_attempt, step, settings)
    return ((name, outcome) for name, outcome, _ in run_isolated(work, names, processes, patience))


def _failures(outcomes: Iterator[tuple[str, Any]]) -> dict[str, str]:
    return {name: str(outcome) for name, outcome in outcomes if isinstance(outcome, Lost)}
