"""Heavy work that waits, so that the elementwise ops after it run before its result is stored."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch_mlir import ir

from torchlin_ir.constants import Array
from torchlin_ir.size import product
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Load,
    compact,
    load,
    loads,
    nodes,
    replaced,
    viewed,
)
from torchlin_schedule.graph.layout import Shape, View

if TYPE_CHECKING:
    from torchlin_schedule.emitting.executables import Program
    from torchlin_schedule.emitting.kernel import Kernel, Lanes
    from torchlin_schedule.emitting.vector import Vector

_serials = itertools.count()


@dataclass(frozen=True)
class Epilogue:
    """What is stored for each element of a job's result. Its loads are views of the job's shape."""

    expr: Expr
    #: The node of ``expr`` that stands for the job's own value.
    result: Expr
    out: Load

    def viewed(self, change: Callable[[View], View]) -> Epilogue:
        expr = viewed(self.expr, change)
        assert expr is not None
        return Epilogue(expr, self.result, self.out.through(change(self.out.view)))

    def store(self, kernel: Kernel, index: Shape, lanes: Lanes, value: Vector) -> None:
        result = kernel.evaluate(self.expr, index, lanes, {self.result: value})
        kernel.write(self.out, index, lanes, result)

    def prefetch(self, kernel: Kernel, index: Shape, lanes: Lanes) -> None:
        """Starts to fetch what ``store`` will touch, such as a residual, unless it is small."""
        for leaf in [self.out, *loads(self.expr)]:
            if leaf.view.stride(-1) == 1 and any(map(leaf.view.varies, range(len(index)))):
                kernel.memory(leaf.buffer).prefetch(leaf.view.address([*index, lanes.start]))

    def split_affine(self, axes: Sequence[int], scales: bool) -> tuple[Array, Array, Epilogue]:
        """Takes ``result * scale + bias`` off the front, such as a bias and a batch norm.

        Both vary only along ``axes``, and broadcast to their sizes. Without ``scales``, the scale
        is 1.
        """
        users: dict[Expr, list[Expr]] = {}
        for node in nodes(self.expr):
            for arg in node.args:
                users.setdefault(arg, []).append(node)
        exact = np.float64 if self.result.element == "f32" else np.int64
        scale: Array = np.ones((), exact)
        bias: Array = np.zeros((), exact)
        top = self.result
        while len(users.get(top, ())) == 1 and len((user := users[top][0]).args) == 2:
            first = user.args[0] is top
            other = _per_channel(user.args[first], axes)
            if other is None:
                break
            if user.op in ("arith.addf", "arith.addi"):
                bias = bias + other
            elif user.op in ("arith.subf", "arith.subi") and first:
                bias = bias - other
            elif scales and (user.op == "arith.mulf" or (user.op == "arith.divf" and first)):
                size = np.abs(other[other != 0] if user.op == "arith.mulf" else other)
                if size.size and not 1e-12 < size.min() <= size.max() < 1e12:
                    break  # The scaled weights might leave the range of f32.
                factor = other if user.op == "arith.mulf" else 1 / other.astype(exact)
                scale, bias = scale * factor, bias * factor
            else:
                break
            top = user
        return scale, bias, Epilogue(replaced(self.expr, {top: self.result}), self.result, self.out)


def _per_channel(node: Expr, axes: Sequence[int]) -> Array | None:
    if node.op == "literal":
        array: Array | None = np.array(node.detail)
    elif isinstance(node, Load):
        others = set(range(len(node.view.axes))) - set(axes)
        varies = any(map(node.view.varies, others))
        array = None if varies else node.through(node.view.permuted(axes)).array()
    else:
        return None
    return compact(array) if array is not None and np.isfinite(array).all() else None


class Job(ABC):
    """Computes a tensor of ``shape``, whose axes it nests in memory in ``order``.

    Vectors run along the last axis in that order.
    """

    def __init__(self, shape: Shape, order: Sequence[int], element: str) -> None:
        self.shape = tuple(shape)
        self.order = list(order)
        self.location = ir.Location.current
        self.serial = next(_serials)
        self.element = element

    def result(self) -> Load:
        buffer = Buffer(self.element, product(self.shape), job=self)
        return load(buffer, View.dense(self.shape, self.order))

    @abstractmethod
    def emit(self, program: Program, epilogue: Epilogue) -> None:
        """Dispatches the kernels that fill ``epilogue.out``."""
