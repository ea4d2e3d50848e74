"""Turns a mismatch or a failure into a named fault with a reproducer, or shows it to be drift."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from torchlin.checking.compare import Tolerance, widened
from torchlin.checking.graph import Graph
from torchlin.checking.modes import Mode
from torchlin.checking.report import Drift, Fault, Report
from torchlin.checking.search import Finding, Search, Symptom, explain
from torchlin.checking.subject import Subject, Trial
from torchlin_ir.constants import Array


def _step(graph: Graph, expected: Array) -> float | None:
    """The distance between two neighbouring values of a result, if it is quantized."""
    if expected.dtype.kind in "iub":
        return 1.0
    levels = np.unique(expected)
    for node in reversed(graph.nodes):
        if node.role == "dequantize" and graph.is_array(node.outputs[0]):
            ints, reals = (graph.values[name] for name in (node.inputs[0], node.outputs[0]))
            if reals.size >= expected.size and levels.size > 1 and np.isin(levels, reals).all():
                return float(np.ptp(widened(reals)) / np.ptp(widened(ints)))
    return None


class Diagnosis:
    """Works on one trial, and writes what it finds into ``report``."""

    def __init__(
        self,
        report: Report,
        subject: Subject,
        trial: Trial,
        tolerance: Tolerance,
        reproducers: Path | None,
        show: Callable[[str], None],
        mode: Mode,
    ) -> None:
        self.report, self.subject, self.trial, self.reproducers = (
            report,
            subject,
            trial,
            reproducers,
        )
        show("recording the reference's values")
        self.search = Search(subject, subject.trace(trial.inputs), tolerance, show, mode)

    def find_fault(self, symptom: Symptom) -> None:
        if not self._blame_layer(symptom) and not self._blame_span(symptom, only_far=False):
            self.report.notes.append("no op or run of ops repeats this outside the whole model")

    def has_wrong_layer(self) -> bool:
        return self._blame_layer("mismatch")

    def explain_excess(self) -> None:
        """For results that are beyond the bound of a mode, which need not be a fault."""
        if not self.has_wrong_layer():
            self._note(
                f"each layer is within the bound of {self.search.mode} by itself. Most likely the "
                "model magnifies their rounding: choose a more exact mode"
            )

    def is_drift(self, got: Sequence[Any], is_far: bool) -> bool:
        """For a quantized model. Results that are far off are drift only if no run of ops is to
        blame either: a wrong fusion of two layers does not show in either of them."""
        if self._blame_layer("mismatch") or self.search.unjudged:
            return False
        if is_far and self._blame_span("mismatch", only_far=True):
            return False
        self._measure_drift(got)
        return True

    def _measure_drift(self, got: Sequence[Any]) -> None:
        steps = []
        for result, expected in zip(got, self.trial.expected or (), strict=True):
            if not isinstance(expected, np.ndarray) or not np.isfinite(widened(expected)).any():
                continue
            finite = np.isfinite(widened(expected))
            a, b = widened(result)[finite], widened(expected)[finite]
            if (step := _step(self.search.graph, expected)) is None:
                step = float(np.ptp(np.append(np.abs(b) if b.dtype.kind == "c" else b, 0))) / 255
                self._note("a step of a result that is not quantized is 1/255 of its range")
            steps.append(np.abs(a - b) / (step or 1))
        joined = np.concatenate([np.zeros(0), *steps]) if steps else np.zeros(1)
        drift = Drift(len(self.search.layers), float(joined.max()), float(joined.mean()))
        if self.report.drift is None or drift.max_steps > self.report.drift.max_steps:
            self.report.drift = drift

    def _note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def _blame_layer(self, symptom: Symptom) -> bool:
        finding = self.search.first_wrong_layer(symptom)
        if unjudged := self.search.unjudged:
            op, count = unjudged[0].layer.main, len(unjudged)
            self._note(
                f"{count} of {len(self.search.layers)} layers could not be run by themselves; "
                f"the first is {op.op} at {op.place}: {unjudged[0].message}"
            )
        if finding is not None:
            self._blame(finding, self.search.needs_schedule(finding, only_far=False))
        return finding is not None

    def _blame_span(self, symptom: Symptom, only_far: bool) -> bool:
        finding = self.search.shortest_wrong_span(symptom, only_far)
        if finding is None:
            return False
        by_schedule = self.search.needs_schedule(finding, only_far)
        if only_far and not by_schedule and not finding.is_dynamic:
            self._note("the results are far off, also without the schedule, yet no layer is wrong")
            return False
        first, count = finding.layer.nodes[0], len(finding.layer.nodes)
        if finding.is_dynamic:
            self._note("the fault shows only with dynamic sizes")
        else:
            self._note(
                f"each op is right by itself; the fault takes the {count} ops from {first.op} at "
                f"{first.place} on"
            )
        if finding.difference is not None and not finding.difference.is_far:
            self._note("the error is small, and may be rounding that adds up: see rtol and atol")
        self._blame(finding, by_schedule)
        return True

    def _blame(self, finding: Finding, by_schedule: bool) -> None:
        op = finding.layer.main
        fault = Fault(op.op, op.place, finding.message, "schedule" if by_schedule else "conversion")
        self.report.fault = fault
        try:
            model, trial = self.search.extract([finding.layer], finding.is_dynamic)
            fault.reproducer = str(self.subject.write(model, trial, self._folder()))
        except Exception as error:
            self._note(f"the reproducer could not be written: {explain(error)}")

    def _folder(self) -> Path:
        """Its name is safe whatever the model is called, and differs for models of one name."""
        if self.reproducers is None:
            return Path(tempfile.mkdtemp(prefix="torchlin-reproducer-"))
        stem = re.sub(r"[^\w-]+", "_", Path(self.report.model).stem)[:40]
        digest = hashlib.sha256(ascii(self.report.model).encode()).hexdigest()[:6]
        folder = self.reproducers / f"{stem}-{digest}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder
