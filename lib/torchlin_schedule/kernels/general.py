"""The kernel for any Linalg op: plain loops around its body, one element at a time.

for each output element of this task:
    for each step of the reduced loops:  totals = body(inputs, totals)
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir.size import Size, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.code import Block, Code
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import Affine, Shape, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.scalar_code import emit_code

_OPERATORS = {"+": operator.add, "*": operator.mul, "%": operator.mod, "//": operator.floordiv}


def _index(index: Affine, loops: Shape) -> Size:
    kind, *parts = index
    if kind in _OPERATORS:
        return _OPERATORS[kind](*(_index(part, loops) for part in parts))
    return loops[parts[0]] if kind == "loop" else parts[0]


@dataclass(frozen=True)
class Indexed:
    """An operand, and its indices in terms of the loops."""

    tensor: Load
    indices: tuple[Affine, ...]

    def address(self, loops: Shape) -> Size:
        return self.tensor.view.address([_index(index, loops) for index in self.indices])


def _read(k: KernelBuilder, operands: Sequence[Indexed | None], loops: Shape) -> list[ir.Value]:
    return [x and k.memory(x.tensor.buffer).read(x.address(loops)) for x in operands]


@dataclass(frozen=True)
class General(Kernel):
    code: Code
    sizes: tuple[Size, ...]
    #: The loops that index the outputs, the outermost first. The others run inside, in order.
    parallel: tuple[int, ...]
    #: For each argument of the code, unless it is unused. The last ones start the outputs.
    inputs: tuple[Indexed | None, ...]
    outputs: tuple[Indexed, ...]

    def task(self, k: KernelBuilder) -> None:
        *outer, inner = [self.sizes[loop] for loop in self.parallel] or [1]
        rows = product(outer)
        shares_rows = estimate(rows) >= estimate(k.tasks)
        for number in k.share(rows) if shares_rows else k.range(rows):
            index = k.coordinates(number, outer)
            for n in k.range(inner) if shares_rows else k.share(inner):
                self._element(k, dict(zip(self.parallel, [*index, n], strict=False)))

    def _element(self, k: KernelBuilder, index: dict[int, Size]) -> None:
        every = range(len(self.sizes))
        reduced = [loop for loop in every if loop not in index]
        first = [index.get(loop, 0) for loop in every]
        count = max(len(self.inputs) - len(self.outputs), 0)
        results = _read(k, self.inputs[count:], first)
        if reduced:
            totals = k.vars(results)
            sizes = [self.sizes[loop] for loop in reduced]
            for _, *steps in k.grid([minimum(product(sizes), 1), *sizes]):
                inside = index | dict(zip(reduced, steps, strict=True))
                loops = [inside[loop] for loop in every]
                arguments = [*_read(k, self.inputs[:count], loops), *(x.value for x in totals)]
                for total, x in zip(totals, emit_code(k, self.code, arguments, loops), strict=True):
                    total.value = x
            results = [total.value for total in totals]
        else:
            arguments = [*_read(k, self.inputs[:count], first), *results]
            results = emit_code(k, self.code, arguments, first)
        for out, x in zip(self.outputs, results, strict=True):
            k.memory(out.tensor.buffer).write(out.address(first), x)


def _cost(block: Block) -> int:
    """Estimates the instructions that one pass runs."""
    total = len(block.instructions)
    for op in block.instructions:
        repeats = 1 if op.name == "scf.if" else tuning.TYPICAL_LOOP_STEPS
        total += repeats * sum(map(_cost, filter(None, op.regions)))
    return total


def general_step(
    code: Code,
    sizes: Shape,
    parallel: Sequence[int],
    inputs: Sequence[Indexed | None],
    outputs: Sequence[Indexed],
    reason: str,
) -> Step:
    """Makes the step for an op that has no form in vectors, because of ``reason``."""
    tasks = task_count(product(sizes) * _cost(code.block)) if parallel else 1
    kernel = General(code, tuple(sizes), tuple(parallel), tuple(inputs), tuple(outputs))
    choices = [f"no vector form for {reason}"]
    return Step("general", kernel, [out.tensor for out in outputs], tasks, choices)
