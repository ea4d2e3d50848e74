"""What a check found, as objects, as a table and as JSON."""

from __future__ import annotations

import dataclasses
import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from torchlin_conversion.report import printable

STAGES = ("reference run", "import", "lowering", "iree-compile", "inference")
FORMAT_VERSION = 1

Status = Literal["skipped", "running", "ok", "failed", "mismatch", "crashed", "timed out"]


@dataclass
class Stage:
    name: str
    status: Status = "skipped"
    seconds: float = 0.0
    message: str = ""


@dataclass
class Fault:
    """The op that a mismatch or a failure was narrowed to."""

    op: str
    #: The ONNX node's name, or the Python file and line.
    place: str
    error: str
    cause: Literal["conversion", "schedule"]
    #: The path of a small model that repeats the fault.
    reproducer: str | None = None


@dataclass
class Drift:
    """How far a quantized model's results are from the reference, although every layer is right."""

    layers: int
    max_steps: float
    mean_steps: float


@dataclass
class Report:
    model: str
    stages: list[Stage] = field(default_factory=lambda: [Stage(name) for name in STAGES])
    #: Each set of inputs that was tried: where it came from, with its types and shapes.
    inputs: list[str] = field(default_factory=list)
    fault: Fault | None = None
    drift: Drift | None = None
    notes: list[str] = field(default_factory=list)

    def stage(self, name: str) -> Stage:
        return self.stages[STAGES.index(name)]

    @property
    def passed(self) -> bool:
        """Whether every stage went well. Only a model in MLIR has no reference to run."""
        reference, *rest = self.stages
        return reference.status in ("ok", "skipped") and all(s.status == "ok" for s in rest)

    def __str__(self) -> str:
        return render([self])


def _cell(stage: Stage) -> str:
    return "-" if stage.status == "skipped" else f"{stage.status} {stage.seconds:.2f} s"


def _details(report: Report) -> list[str]:
    lines = [f"inputs: {text}" for text in report.inputs]
    lines += [f"{stage.name}: {stage.message}" for stage in report.stages if stage.message]
    if (fault := report.fault) is not None:
        lines += [
            f"first wrong op: {printable(fault.op)} at {printable(fault.place)}",
            textwrap.indent(fault.error, "  "),
            f"  the {fault.cause} is at fault",
        ]
        if fault.reproducer is not None:
            lines.append(f"  reproducer: {printable(fault.reproducer)}")
    if (drift := report.drift) is not None:
        lines.append(
            f"drift: each of {drift.layers} layers is within one step; end to end, the difference "
            f"is at most {drift.max_steps:.3g} steps, and {drift.mean_steps:.3g} on average"
        )
    lines += [f"note: {note}" for note in report.notes]
    return [printable(line) for text in lines for line in text.split("\n")]


def render(reports: Sequence[Report]) -> str:
    """A table with a row for each model, and under it what there is to say about each."""
    rows = [["model", *STAGES, "result"]]
    for r in reports:
        rows.append([printable(r.model), *map(_cell, r.stages), "pass" if r.passed else "FAIL"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for report in reports:
        if len(reports) == 1 or not report.passed or report.drift or report.notes:
            lines += ["", printable(report.model), *(f"  {line}" for line in _details(report))]
    if len(reports) > 1:
        lines += ["", f"{sum(report.passed for report in reports)} of {len(reports)} models passed"]
    return "\n".join(lines)


def to_json(reports: Sequence[Report]) -> str:
    models = [{"passed": report.passed, **dataclasses.asdict(report)} for report in reports]
    passed = all(report.passed for report in reports)
    return (
        json.dumps({"format": FORMAT_VERSION, "passed": passed, "models": models}, indent=2) + "\n"
    )
