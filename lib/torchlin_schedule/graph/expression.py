"""What each element of a tensor is, as a graph of scalar ops over loads from buffers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from torch_mlir import ir

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType
from torchlin_ir.size import Dim, Size
from torchlin_schedule.graph.layout import View

if TYPE_CHECKING:
    from torchlin_schedule.graph.job import Job

#: The element types that the schedule handles.
ELEMENTS = ("f32", "f64", "f16", "bf16", "i1", "i8", "i16", "i32", "i64")
#: Kernels hold these as their bits, and only move and convert them.
HALVES = ("f16", "bf16")


@dataclass(eq=False)
class Buffer:
    """Flat storage: a tensor in the IR, a constant, or the result of a job that has not run yet."""

    element: str
    size: Size
    value: ir.Value | None = None
    #: The sizes that are dynamic in the type of ``value``.
    dynamic: tuple[Size, ...] = ()
    array: Array | None = None
    job: Job | None = None

    @staticmethod
    def constant(array: Array) -> Buffer:
        element = DType.of(array.dtype).storage
        return Buffer(element, array.size, array=np.ascontiguousarray(array).reshape(-1))


@dataclass(frozen=True, eq=False)
class Expr:
    """``op`` is an MLIR op's name, whose ``detail`` is its predicate if it has one; or one of:

    - "literal": ``detail`` is the number.
    - "size": ``detail`` is a run-time size.
    - "argument": ``detail`` is the position of a block argument.
    - "position": ``detail`` is a loop, whose index this is.
    - "extract": ``detail`` is a tensor of the IR, and ``args`` are indices into it.
    - "reduce": ``detail`` is the op that combines ``args[0]`` along the reduced axes.
    """

    op: str
    element: str
    args: tuple[Expr, ...] = ()
    detail: Any = None

    def is_literal(self, number: float) -> bool:
        return self.op == "literal" and self.detail == number


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Expr):
    buffer: Buffer
    view: View

    def through(self, view: View) -> Load:
        return load(self.buffer, view)

    def array(self) -> Array | None:
        """The elements, if they are constant."""
        source = self.buffer.array
        runs = [run for axis in self.view.axes for run in axis]
        if source is None or any(
            isinstance(n, Dim) for run in runs for n in (*run, self.view.offset)
        ):
            return None
        nest = np.lib.stride_tricks.as_strided(
            source[int(self.view.offset) :],
            [int(run.size) for run in runs],
            [int(run.stride) * source.itemsize for run in runs],
        )
        return nest.reshape([int(size) for size in self.view.shape])


def load(buffer: Buffer, view: View) -> Load:
    return Load("load", buffer.element, buffer=buffer, view=view)


def literal(number: float, element: str = "f32") -> Expr:
    return Expr("literal", element, (), number)


def widened(expr: Expr) -> Expr:
    return Expr("arith.extf", "f32", (expr,)) if expr.element in HALVES else expr


def compact(array: Array) -> Array:
    """``array`` with each broadcast axis shrunk to size 1."""
    return np.asarray(array[tuple(slice(1 if step == 0 else None) for step in array.strides)])


def constant(array: Array) -> Load:
    """A load of ``array``, which is stored without its broadcast axes and in its own axis order."""
    stored = compact(array)
    order = sorted(range(array.ndim), key=lambda axis: -stored.strides[axis])
    dense = View.dense(stored.shape, order)
    strides = [dense.stride(axis) for axis in range(array.ndim)]
    return load(Buffer.constant(stored.transpose(order)), View.strided(array.shape, strides))


def nodes(root: Expr, stop: Mapping[Expr, Any] | None = None) -> list[Expr]:
    """Each node once, after its arguments. The arguments of those in ``stop`` are not visited."""
    found: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in found:
            for arg in () if stop and node in stop else node.args:
                visit(arg)
            found[node] = None

    visit(root)
    return list(found)


def loads(root: Expr) -> list[Load]:
    return [node for node in nodes(root) if isinstance(node, Load)]


def waiting(root: Expr) -> list[Load]:
    """The loads whose buffer is still to be computed."""
    return [node for node in loads(root) if node.buffer.job is not None]


def replaced(root: Expr, changes: Mapping[Expr, Expr]) -> Expr:
    made = dict(changes)
    for node in nodes(root, changes):
        if node not in made:
            args = tuple(made[arg] for arg in node.args)
            made[node] = (
                node if args == node.args else Expr(node.op, node.element, args, node.detail)
            )
    return made[root]


def viewed(root: Expr, change: Callable[[View], View | None]) -> Expr | None:
    """``root`` with ``change`` applied to every view; None if it fails for one."""
    changes: dict[Expr, Expr] = {}
    for leaf in loads(root):
        view = change(leaf.view)
        if view is None:
            return None
        if view != leaf.view:
            changes[leaf] = leaf.through(view)
    return replaced(root, changes)
