"""Transforms as many signals at a time as a vector has lanes.

    for each vector of signals of this task:
        read them into private memory, by transposed squares if they lie along their length
        run the passes
        store the results through the epilogue, in the same way

A real signal of even length is transformed as half as many complex numbers. No signal shares its
arithmetic with another, so neither a NaN nor a rounding error passes between them.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.abi import SCRATCH_BYTES
from torchlin_ir.size import Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES, COMPLEX, LINE_BYTES, part_of
from torchlin_schedule.graph.expression import Expr, Load, new_tensor, permuted
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.fft.passes import Passes, Signals
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.number import Number
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import held_as, interleave, transpose, zeros

#: What is left of a task's scratch memory beside a square of vectors.
_MOST_BYTES = SCRATCH_BYTES - 16 * LINE_BYTES


@dataclass(frozen=True)
class Transform:
    """What is computed on signals that are [group, signal, position]."""

    source: Expr
    groups: Size
    signals: Size
    #: [length, 2]: the roots of unity, in the direction of the transform.
    roots: Load
    inverse: bool
    #: Whether one side is real, and the other has only the frequencies up to half the length.
    half: bool
    #: Whether ``source`` is read along the positions, and the result is written along them.
    reads_rows: bool
    writes_rows: bool

    @property
    def length(self) -> Size:
        return self.roots.view.shape[0]

    @property
    def given(self) -> Size:
        return self.length // 2 + 1 if self.half and self.inverse else self.length

    @property
    def wanted(self) -> Size:
        return self.length // 2 + 1 if self.half and not self.inverse else self.length

    @property
    def is_paired(self) -> Size:
        """Is 1 if neighbours of a real signal make a complex number, and else 0."""
        return 1 - self.length % 2 if self.half else 0

    @property
    def points(self) -> Size:
        """Counts the complex numbers that the passes transform."""
        return self.length - self.is_paired * (self.length // 2)

    def room(self, width: int) -> Size:
        """Counts the elements of one buffer. Squares may reach past the signals' end."""
        return 2 * (self.points + width + 1) * width

    def spills(self, width: int) -> Size:
        """Is 1 if the two buffers are too large for scratch memory, and else 0."""
        excess = 2 * self.room(width) - _MOST_BYTES // BYTES[self.roots.element]
        return minimum(maximum(excess, 0), 1)


@dataclass(frozen=True)
class FftKernel(Fused):
    """Unless it writes rows, the epilogue's axes are [group, position, signal]."""

    transform: Transform
    #: Two buffers for each task, if scratch memory cannot hold them.
    spilled: Load | None

    def task(self, k: KernelBuilder) -> None:
        t = self.transform
        width = k.machine.width_of(t.roots.element)
        square = Signals(k.scratch(t.roots.element, width * width).memory, width)
        memory = self._workspace(k, width)
        for group, block in k.share_grid([t.groups, ceil_div(t.signals, width)]):
            lanes = Lanes.at(block * width, t.signals, width)
            if lanes.width < width:
                lanes = Lanes(0, width, lanes.width)
            passes = Passes(k, memory, t.room(width), k.tensor(t.roots), 1 if t.inverse else -1)
            self._read(k, group, lanes, passes.signals, square)
            self._transform(k, passes)
            self._write(k, group, lanes, passes.signals, square)

    def _workspace(self, k: KernelBuilder, width: int) -> Memory:
        t = self.transform
        memory = k.scratch(t.roots.element, _MOST_BYTES // BYTES[t.roots.element]).memory
        if self.spilled is None:
            return memory
        own = k.memory(self.spilled.buffer).after(k.task * 2 * t.room(width))
        return own.or_else(k.less(0, t.spills(width)), memory)

    def _transform(self, k: KernelBuilder, passes: Passes) -> None:
        t = self.transform
        is_paired = k.less(0, t.is_paired)
        points = k.pin(t.points)
        signals = passes.signals
        if t.half and t.inverse:
            signals[0] = Number(signals[0].real)
            with k.when(is_paired):
                signals[points] = Number(signals[points].real)
                passes.untangle(points, 1)
            with k.otherwise():
                for n in k.range(1, t.given):
                    signals[t.length - n] = signals[n].conjugate()
        elif t.source.element not in COMPLEX:
            with k.when(k.less(t.is_paired, 1)):
                for n in k.range(points):
                    signals.set_slot(2 * n + 1, zeros(signals.width, t.source.element))
        passes.transform(points, k.pin(1 + t.is_paired))
        if t.half and not t.inverse:
            with k.when(is_paired):
                passes.signals[points] = passes.signals[0]
                passes.untangle(points, 0.5)

    def _slots(self, element: str) -> tuple[int, Size]:
        """Gives the slots that an element fills, and the distance from one of them to the next."""
        return (2, 1) if element in COMPLEX else (1, 2 - self.transform.is_paired)

    def _read(
        self, k: KernelBuilder, group: Size, lanes: Lanes, signals: Signals, square: Signals
    ) -> None:
        t = self.transform
        parts, step = self._slots(t.source.element)
        if not t.reads_rows:
            source = permuted(t.source, [0, 2, 1])
            for n in k.range(t.given):
                x = k.evaluate(source, [group, n], lanes).bitcast(t.roots.element)
                for part in range(parts):
                    signals.set_slot(
                        (n * parts + part) * step, x.shuffle(range(part, x.width, parts))
                    )
            return
        for along in k.masked_vectors(t.given, lanes.width // parts):
            for n in k.range(lanes.width):
                at = [group, minimum(lanes.start + n, t.signals - 1)]
                square.set_slot(n, k.evaluate(t.source, at, along).bitcast(t.roots.element))
            for n, x in enumerate(transpose([square.slot(n) for n in range(lanes.width)])):
                signals.set_slot((along.start * parts + n) * step, x)

    def _write(
        self, k: KernelBuilder, group: Size, lanes: Lanes, signals: Signals, square: Signals
    ) -> None:
        t = self.transform
        element = self.epilogue.result.element
        parts, step = self._slots(element)
        if not t.writes_rows:
            for n in k.range(t.wanted):
                x = interleave(*signals[n].parts) if parts == 2 else signals.slot(n * step)
                k.finish(self.epilogue, [group, n], lanes, x.bitcast(held_as(element)))
            return
        count = lanes.width if lanes.active is None else minimum(lanes.active, lanes.width)
        for along in k.masked_vectors(t.wanted, lanes.width // parts):
            columns = [signals.slot((along.start * parts + n) * step) for n in range(lanes.width)]
            for n, x in enumerate(transpose(columns)):
                square.set_slot(n, x)
            for n in k.range(count):
                x = square.slot(n).bitcast(held_as(element))
                k.finish(self.epilogue, [group, lanes.start + n], along, x)


class Fft(Job):
    def __init__(self, shape: Shape, order: list[int], element: str, transform: Transform) -> None:
        super().__init__(shape, order, element)
        self.transform = transform

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        t = self.transform
        part = part_of(self.element)
        width = context.machine.width_of(part)
        blocks = t.groups * ceil_div(t.signals, width)
        tasks = minimum(task_count(product(self.shape) * tuning.FFT_COST), maximum(blocks, 1))
        spilled = None
        if bounds(t.spills(width))[1] > 0:
            size = 2 * t.room(width) * tasks * t.spills(width) * minimum(blocks, 1)
            spilled = new_tensor(part, View.dense([size]))
        kernel = FftKernel(t, spilled, epilogue=epilogue.permuted(self.order))
        writes = [epilogue.out, *([spilled] if spilled else [])]
        choices = [f"{width} signals in a vector"]
        return [Step("fft", kernel, writes, tasks, choices, [t.source, epilogue.expr])]
