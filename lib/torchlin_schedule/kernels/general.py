"""The kernel for any Linalg op: plain loops around its body, one element at a time."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir.size import Size, product
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.emitting.scalar_code import emit_code
from torchlin_schedule.graph.code import Block, Code
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import Affine, Shape, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import share, task_count

_OPERATORS = {"+": operator.add, "*": operator.mul, "%": operator.mod, "//": operator.floordiv}
#: The steps that a loop in a body is taken to have.
_TYPICAL_STEPS = 16


def _index(index: Affine, loops: Shape) -> Size:
    kind, *parts = index
    if kind in _OPERATORS:
        return _OPERATORS[kind](*(_index(part, loops) for part in parts))
    return loops[parts[0]] if kind == "loop" else parts[0]


@dataclass(frozen=True)
class Indexed:
    tensor: Load
    indices: tuple[Affine, ...]

    def address(self, loops: Shape) -> Size:
        return self.tensor.view.address([_index(index, loops) for index in self.indices])


@dataclass(frozen=True)
class _Loops:
    code: Code
    sizes: tuple[Size, ...]
    #: The loops that index the outputs, the outermost first. The others run inside, in order.
    parallel: tuple[int, ...]
    #: For each argument of the code, unless it is unused. The last ones start the outputs.
    inputs: tuple[Indexed | None, ...]
    outputs: tuple[Indexed, ...]
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        *outer, inner = [self.sizes[loop] for loop in self.parallel] or [1]
        rows = product(outer)
        by_rows = estimate(rows) >= estimate(self.tasks)

        def row(number: Size) -> None:
            at = kernel.coordinates(number, outer)
            span = (0, inner) if by_rows else share(kernel, inner, self.tasks)
            kernel.loop(*span, lambda n: self._element(kernel, [*at, n]))

        kernel.loop(*(share(kernel, rows, self.tasks) if by_rows else (0, rows)), row)

    def _element(self, kernel: Kernel, coordinates: Shape) -> None:
        at: list[Size] = [0] * len(self.sizes)
        for loop, coordinate in zip(self.parallel, coordinates, strict=False):
            at[loop] = coordinate
        reduced = [loop for loop in range(len(self.sizes)) if loop not in self.parallel]
        count = max(len(self.inputs) - len(self.outputs), 0)

        def read(operands: Sequence[Indexed | None]) -> list[ir.Value]:
            return [x and kernel.memory(x.tensor.buffer).read(x.address(at)) for x in operands]

        def nest(level: int, totals: list[ir.Value]) -> list[ir.Value]:
            if level == len(reduced):
                return emit_code(kernel, self.code, [*read(self.inputs[:count]), *totals], at)

            def step(n: Size, totals: list[ir.Value]) -> list[ir.Value]:
                at[reduced[level]] = n
                return nest(level + 1, totals)

            return kernel.fold(0, self.sizes[reduced[level]], totals, step)

        for out, value in zip(self.outputs, nest(0, read(self.inputs[count:])), strict=True):
            kernel.memory(out.tensor.buffer).write(out.address(at), value)


def _cost(block: Block) -> int:
    """Roughly, the instructions that one pass runs."""
    return sum(
        1
        + sum(map(_cost, filter(None, op.regions))) * (1 if op.name == "scf.if" else _TYPICAL_STEPS)
        for op in block.instructions
    )


def general_step(
    code: Code,
    sizes: Shape,
    parallel: Sequence[int],
    inputs: Sequence[Indexed | None],
    outputs: Sequence[Indexed],
    reason: str,
) -> Step:
    """``reason`` is why no kernel with vectors fits."""
    tasks = task_count(product(sizes) * _cost(code.block)) if parallel else 1
    body = _Loops(code, tuple(sizes), tuple(parallel), tuple(inputs), tuple(outputs), tasks)
    choices = [f"no vector form for {reason}"]
    return Step("general", body, [out.tensor for out in outputs], tasks, choices)
