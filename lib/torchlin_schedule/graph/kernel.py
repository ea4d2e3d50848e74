"""A kernel as data, and the epilogue through which it stores its results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.deferred import surely
from torchlin_schedule.graph.expression import (
    Expr,
    Load,
    compact,
    loads,
    nodes,
    regrouped,
    replaced,
)
from torchlin_schedule.graph.layout import View

#: A scale beyond this might take weights out of the range of f32.
_SAFE_SCALE = 1e12


class Kernel(ABC):
    """A frozen dataclass that says all about a kernel's code and arguments: see ``template``."""

    @abstractmethod
    def task(self, k: Any) -> None:
        """Emits the work of one task, in the tile language."""


@dataclass(frozen=True)
class Store:
    """``expr`` is written to ``out``, which may be a slice of its buffer."""

    expr: Expr
    out: Load


@dataclass(frozen=True)
class Epilogue:
    """What is stored for each element of a job's result. Its loads are views of the job's shape."""

    expr: Expr
    #: The node of ``expr`` that stands for the job's own value.
    result: Expr
    out: Load

    def viewed(self, change: Callable[[View], View]) -> Epilogue:
        out = self.out.through(change(self.out.view))
        return Epilogue(regrouped(self.expr, change), self.result, out)

    def permuted(self, order: Sequence[int]) -> Epilogue:
        return self.viewed(lambda view: view.permuted(order))

    @property
    def large_tensors(self) -> list[Load]:
        """Lists the tensors that it touches a line at a time, such as a residual."""
        leaves = (x for x in [self.out, *loads(self.expr)] if x.view.stride(-1) == 1)
        large = (x for x in leaves if any(map(x.view.varies, range(len(x.view.axes) - 1))))
        return list({(x.buffer, x.view): x for x in large}.values())

    def _first(self, axes: Sequence[int]) -> tuple[Expr, Array] | None:
        """Finds the only op on the result, if its other operand is a constant along ``axes``."""
        users = [node for node in nodes(self.expr) for arg in node.args if arg is self.result]
        if len(users) != 1 or len(users[0].args) != 2:
            return None
        (user,) = users
        left, right = user.args
        other = _per_channel(right if left is self.result else left, axes)
        return None if other is None else (user, other)

    def _without(self, node: Expr) -> Epilogue:
        return Epilogue(replaced(self.expr, {node: self.result}), self.result, self.out)

    def split_scale(self, axes: Sequence[int]) -> tuple[Array, Epilogue]:
        """Takes one factor off the front, such as a batch norm's, for the weights to absorb.

        Any other op on a float, a bias too, works on the finished sum and rounds as written.
        """
        first = self._first(axes)
        if first is not None:
            node, scale = first
            size = np.abs(scale) if node.op == "arith.mulf" else None
            if size is not None and surely((size > 1 / _SAFE_SCALE) & (size < _SAFE_SCALE)):
                return scale.astype(np.float32), self._without(node)
        return np.ones((), np.float32), self

    def split_bias(self, axes: Sequence[int]) -> tuple[Array, Epilogue]:
        """Takes the additions of integers off the front. They are exact in any order."""
        bias: Array = np.zeros((), np.int64)
        rest = self
        while (first := rest._first(axes)) is not None:
            node, addend = first
            if node.op == "arith.addi":
                bias = bias + addend
            elif node.op == "arith.subi" and node.args[0] is self.result:
                bias = bias - addend
            else:
                break
            rest = rest._without(node)
        return bias, rest


def _per_channel(node: Expr, axes: Sequence[int]) -> Array | None:
    """Gives the values of ``node``, if it is a constant that varies only along ``axes``."""
    if node.op == "literal":
        array: Array | None = np.array(node.detail)
    elif isinstance(node, Load):
        others = set(range(len(node.view.axes))) - set(axes)
        varies = any(map(node.view.varies, others))
        array = None if varies else node.through(node.view.permuted(axes)).array()
    else:
        return None
    return None if array is None else compact(array)
