"""What a run measures, and the file that holds it."""

from __future__ import annotations

import dataclasses
import json
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS = "torchlin"
DYNAMIC = f"{OURS}, dynamic"
#: torchlin's modes. Each counts as a runtime of its own, so that none stands in for the exact one.
HIGH, MEDIUM, INT8, INT4 = (f"{OURS} {mode}" for mode in ("high", "medium", "int8", "int4"))
#: A peer at a lower precision, which is shown with its error, whatever that is.
OPENVINO_DEFAULT = "openvino default"
#: A loop around one of torchlin's sessions, as the peer of transformers' ``generate``.
BARE_SESSION = "bare session"
#: The step in which a new process loads a model and answers once.
FIRST_ANSWER = "first answer"
#: The model as a shared library.
LIBRARY = f"{OURS}, library"
#: The part of ONNX Runtime's first answer that follows Python's start and the imports.
AFTER_IMPORTS = "onnxruntime after its imports"


def runtime_of(contender: str) -> str:
    """A contender is a runtime, and after a comma one of its set-ups: "onnxruntime, optimized"."""
    return contender.partition(",")[0]


@dataclass(frozen=True)
class Case:
    #: The group in which the tables show it.
    kind: str
    about: str
    #: Cases with the same network count as one in the headline.
    network: str


@dataclass
class Entry:
    """One contender's part in a race."""

    #: The seconds of a call, in each round.
    seconds: list[float] = field(default_factory=list)
    #: The RMS error of its results, over their standard deviation.
    error: float | None = None
    #: Why its time does not count: it failed, or its results are wrong.
    fault: str = ""
    peak_bytes: int | None = None
    #: The least of an embedding to the reference's.
    cosine: float | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Race:
    threads: int
    entries: dict[str, Entry]
    #: Tells apart the races of one case on the same threads.
    step: str = ""

    def ours(self) -> dict[str, Entry]:
        return {name: entry for name, entry in self.entries.items() if name.startswith(OURS)}

    def fastest(self, runtimes: Collection[str]) -> Entry | None:
        """The fastest set-up of any of ``runtimes`` that ran and was right."""
        entries = [entry for name, entry in self.entries.items() if runtime_of(name) in runtimes]
        counted = [entry for entry in entries if entry.seconds and not entry.fault]
        return min(counted, key=lambda entry: entry.median, default=None)

    def speed(self, peers: Collection[str], contender: str = OURS) -> float | None:
        """Our speed over the fastest of ``peers``, in the median round. A fault of ours is 0."""
        ours = self.entries[contender]
        if ours.fault:
            return 0.0
        if (peer := self.fastest(peers)) is None:
            return None
        return statistics.median(b / a for a, b in zip(ours.seconds, peer.seconds, strict=True))


@dataclass
class Record:
    """All that was measured of one case."""

    case: Case
    races: list[Race] = field(default_factory=list)
    #: Costs, in seconds or bytes, that need no race.
    figures: dict[str, float] = field(default_factory=dict)
    #: Why nothing was measured: an exception, a crash or a hang.
    failure: str = ""

    def faults(self) -> Iterator[str]:
        """The case's failure, and torchlin's faults in its races."""
        if self.failure:
            yield self.failure
        for race in self.races:
            yield from (f"{name}: {x.fault}" for name, x in race.ours().items() if x.fault)

    @staticmethod
    def from_json(data: dict[str, Any]) -> Record:
        races = [
            Race(x["threads"], {name: Entry(**e) for name, e in x["entries"].items()}, x["step"])
            for x in data["races"]
        ]
        return Record(Case(**data["case"]), races, data["figures"], data["failure"])


@dataclass
class Results:
    #: The hardware and the versions, in a sentence.
    machine: str = ""
    #: By section, then by case.
    sections: dict[str, dict[str, Record]] = field(default_factory=dict)

    def section(self, name: str) -> dict[str, Record]:
        return self.sections.get(name, {})

    def of_kinds(self, section: str, kinds: Collection[str]) -> dict[str, Record]:
        return {name: x for name, x in self.section(section).items() if x.case.kind in kinds}

    def save(self, path: Path) -> None:
        unfinished = path.with_suffix(".unfinished")
        unfinished.write_text(json.dumps(self, default=_fields) + "\n")
        unfinished.replace(path)

    @staticmethod
    def load(path: Path) -> Results:
        data = json.loads(path.read_text())
        sections = {
            section: {name: Record.from_json(record) for name, record in records.items()}
            for section, records in data["sections"].items()
        }
        return Results(data["machine"], sections)


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
