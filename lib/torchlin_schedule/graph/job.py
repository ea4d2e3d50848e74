"""Heavy work that waits, so that the elementwise ops after it run before its result is stored."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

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
    regrouped,
    replaced,
)
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Item, Slot, Step, here
from torchlin_schedule.machine import Machine

_serials = itertools.count()
#: A scale beyond this might take weights out of the range of f32.
_SAFE_SCALE = 1e12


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

    @property
    def streams(self) -> list[Load]:
        """The tensors that it touches a line at a time, such as a residual, but not small ones."""
        leaves = (x for x in [self.out, *loads(self.expr)] if x.view.stride(-1) == 1)
        large = (x for x in leaves if any(map(x.view.varies, range(len(x.view.axes) - 1))))
        return list({(x.buffer, x.view): x for x in large}.values())

    def _first(self, axes: Sequence[int]) -> tuple[Expr, Array] | None:
        """The only op on the result, if its other operand is constant and varies along ``axes``."""
        users = [node for node in nodes(self.expr) for arg in node.args if arg is self.result]
        if len(users) != 1 or len(users[0].args) != 2:
            return None
        other = _per_channel(users[0].args[users[0].args[0] is self.result], axes)
        return None if other is None else (users[0], other)

    def _without(self, node: Expr) -> Epilogue:
        return Epilogue(replaced(self.expr, {node: self.result}), self.result, self.out)

    def split_scale(self, axes: Sequence[int]) -> tuple[Array, Epilogue]:
        """Takes one factor off the front, such as a batch norm's, for the weights to absorb.

        Any other op on a float, a bias too, works on the finished sum and rounds as written.
        """
        if (first := self._first(axes)) is not None and first[0].op == "arith.mulf":
            size = np.abs(first[1])
            if ((size > 1 / _SAFE_SCALE) & (size < _SAFE_SCALE)).all():
                return first[1].astype(np.float32), self._without(first[0])
        return np.ones((), np.float32), self

    def split_bias(self, axes: Sequence[int]) -> tuple[Array, Epilogue]:
        """Takes the additions of integers off the front. They are exact in any order."""
        bias: Array = np.zeros((), np.int64)
        rest = self
        while (first := rest._first(axes)) is not None:
            if first[0].op == "arith.addi":
                bias = bias + first[1]
            elif first[0].op == "arith.subi" and first[0].args[0] is self.result:
                bias = bias - first[1]
            else:
                break
            rest = rest._without(first[0])
        return bias, rest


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


@dataclass(frozen=True)
class PackedMatrix:
    """[depth, column] weights that ``buffer`` holds unscaled, in panels of ``columns``."""

    weights: Array
    buffer: Buffer
    width: int
    columns: int


@dataclass(frozen=True)
class PackedBytes:
    """[depth, column] bytes of narrow weights. ``read`` takes an address in their transpose."""

    weights: Array
    buffer: Buffer
    read: Callable[[Expr], Expr]


@dataclass
class Packing:
    """What the jobs of a module know of each other's weights, so as to pack them alike."""

    #: How many jobs multiply by each view of a constant.
    uses: Counter[object] = field(default_factory=Counter)
    #: For those that several jobs use: the vectors in a panel.
    vectors: dict[object, int] = field(default_factory=dict)
    #: The tensors that are likely to have many zeros.
    rectified: set[Buffer] = field(default_factory=set)
    matrices: list[PackedMatrix | PackedBytes] = field(default_factory=list)


class Job(ABC):
    """Computes a tensor of ``shape``, whose axes it nests in memory in ``order``.

    Vectors run along the last axis in that order.
    """

    #: Equal for jobs that multiply by the same constant weights.
    weights_key: object = None

    def __init__(self, shape: Shape, order: Sequence[int], element: str) -> None:
        self.shape = tuple(shape)
        self.order = list(order)
        self.place = here()
        self.serial = next(_serials)
        self.element = element

    @property
    def view(self) -> View:
        return View.dense(self.shape, self.order)

    def in_own_axes(self, flat: View) -> View | None:
        """``flat``, which lists elements as the job nests them, as a view of the job's shape."""
        nested = flat.reshaped([self.shape[n] for n in self.order])
        if nested is None or len(nested.axes[-1]) > 1:
            return None
        return nested.permuted(self.order.index(axis) for axis in range(len(self.order)))

    def result(self) -> Load:
        return load(Buffer(self.element, product(self.shape), job=self), self.view)

    @abstractmethod
    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        """The kernels that fill ``epilogue.out``."""


@dataclass(eq=False)
class Run(Item):
    """A job whose epilogue is settled, but whose kernels are still to be chosen."""

    job: Job
    epilogue: Epilogue

    def defines(self) -> Sequence[Slot]:
        return [self.epilogue.out.buffer]
