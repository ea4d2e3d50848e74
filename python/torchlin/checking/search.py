"""Narrows a mismatch or a failure to an op.

Each layer runs on the reference's own values, so that an error does not spread to the layers after
it. Many layers share one compiled module, in which none feeds another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torchlin import api
from torchlin.checking.compare import Difference, Tolerance, difference
from torchlin.checking.graph import Graph, Layer
from torchlin.checking.modes import EXACT, Mode
from torchlin.checking.subject import Subject, Trial
from torchlin.errors import CompileError, RunError
from torchlin_ir.errors import TorchlinError

#: ``other`` is a layer that cannot be taken out of its model.
Symptom = Literal["mismatch", "compile", "run", "other"]

_LAYERS_AT_ONCE = 64


def explain(error: Exception) -> str:
    """An exception in a few lines."""
    text = str(error) if isinstance(error, TorchlinError) else f"{type(error).__name__}: {error}"
    lines = [line[:400] for line in text.strip().split("\n")]
    return "\n".join(lines if len(lines) <= 60 else [*lines[:60], "..."])


def symptom_of(error: Exception) -> Symptom:
    if isinstance(error, CompileError):
        return "compile"
    return "run" if isinstance(error, RunError) else "other"


@dataclass(frozen=True)
class Finding:
    layer: Layer
    symptom: Symptom
    message: str
    difference: Difference | None = None
    is_dynamic: bool = False


class Search:
    def __init__(
        self,
        subject: Subject,
        graph: Graph,
        tolerance: Tolerance,
        show: Callable[[str], None],
        mode: Mode = EXACT,
    ) -> None:
        self.subject, self.graph, self.tolerance, self.show = subject, graph, tolerance, show
        self.mode = mode
        self.layers = graph.layers()
        #: The layers that ``first_wrong_layer`` could not judge.
        self.unjudged: list[Finding] = []

    def extract(self, layers: Sequence[Layer], is_dynamic: bool = False) -> tuple[Any, Trial]:
        piece, values = self.graph.piece(layers, is_dynamic), self.graph.values
        expected = [values[name] for layer in layers for name in layer.outputs]
        trial = Trial("the reference", [values[name] for name in piece.inputs], expected)
        return self.subject.extract(self.graph, piece), trial

    def _compare(self, layer: Layer, got: Sequence[Any]) -> Difference | None:
        found = []
        for name, result in zip(layer.outputs, got, strict=True):
            steps = int(self.graph.producer[name].role == "quantize")
            found.append(difference(result, self.graph.values[name], self.tolerance, steps))
        return min(filter(None, found), key=lambda d: (not d.is_clear, not d.is_far), default=None)

    def findings(
        self, layers: Sequence[Layer], schedule: bool = True, is_dynamic: bool = False
    ) -> Iterator[Finding]:
        """What is wrong with ``layers``, in order. A module that fails is split in halves."""
        options = self.mode.keywords if schedule else {"schedule": False}
        try:
            model, trial = self.extract(layers, is_dynamic)
            results = api.compile(model, **options)(*trial.inputs)
        except Exception as error:
            if len(layers) == 1:
                yield Finding(layers[0], symptom_of(error), explain(error), None, is_dynamic)
            else:
                yield from self.findings(layers[: len(layers) // 2], schedule)
                yield from self.findings(layers[len(layers) // 2 :], schedule)
            return
        flat = iter(results if isinstance(results, tuple) else [results])
        for layer in layers:
            got = [self.subject.as_array(next(flat)) for _ in layer.outputs]
            if (found := self._compare(layer, got)) is not None:
                yield Finding(layer, "mismatch", found.message, found, is_dynamic)

    def first_wrong_layer(self, symptom: Symptom) -> Finding | None:
        """A layer that is barely out of tolerance counts only if none is clearly wrong."""
        barely = None
        for start in range(0, len(self.layers), _LAYERS_AT_ONCE):
            some = self.layers[start : start + _LAYERS_AT_ONCE]
            self.show(f"checking layers {start + 1} to {start + len(some)} of {len(self.layers)}")
            for finding in self.findings(some):
                if finding.symptom != symptom:
                    self.unjudged.append(finding)
                elif finding.difference is None or finding.difference.is_clear:
                    return self._refined(finding)
                else:
                    barely = barely or finding
        return barely and self._refined(barely)

    def _refined(self, finding: Finding) -> Finding:
        """The op of a quantized layer that is wrong by itself, if there is one."""
        if len(finding.layer.nodes) == 1:
            return finding
        alone = self.findings(self.graph.single_ops(finding.layer))
        return next((other for other in alone if other.symptom == finding.symptom), finding)

    def _shows(
        self, layer: Layer, symptom: Symptom, only_far: bool, schedule: bool, is_dynamic: bool
    ) -> Finding | None:
        for finding in self.findings([layer], schedule, is_dynamic) if layer.outputs else ():
            near = only_far and finding.difference is not None and not finding.difference.is_far
            if finding.symptom == symptom and not near:
                return finding
        return None

    def shortest_wrong_span(self, symptom: Symptom, only_far: bool) -> Finding | None:
        """For a fault that needs several ops, or dynamic sizes: bisects its end, then its start."""

        def probe(start: int, stop: int, is_dynamic: bool) -> Finding | None:
            self.show(f"checking ops {start + 1} to {stop} of {len(self.graph.nodes)} together")
            return self._shows(self.graph.span(start, stop), symptom, only_far, True, is_dynamic)

        right, stop = 0, len(self.graph.nodes)
        if not stop or (best := probe(0, stop, True)) is None:
            return None
        while stop - right > 1:
            middle = (right + stop) // 2
            if (found := probe(0, middle, True)) is None:
                right = middle
            else:
                best, stop = found, middle
        start, too_late = -1, stop
        while too_late - start > 1:
            middle = (start + too_late) // 2 if start >= 0 else 0
            if (found := probe(middle, stop, False)) is None:
                too_late = middle
            else:
                best, start = found, middle
        return best

    def needs_schedule(self, finding: Finding, only_far: bool) -> bool:
        """Whether the fault goes away without the schedule."""
        self.show("trying without the schedule")
        return (
            self._shows(finding.layer, finding.symptom, only_far, False, finding.is_dynamic) is None
        )
