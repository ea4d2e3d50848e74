"""What each element of a tensor is, as a graph of scalar ops over loads from buffers."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.size import Dim, Size, product
from torchlin_schedule.graph.deferred import contiguous, strided
from torchlin_schedule.graph.elements import BYTES, COMPLEX_PARTS, HALVES, part_of
from torchlin_schedule.graph.layout import Shape, View


class Pending(Protocol):
    """The work that a buffer waits for. A later one has a higher ``serial``."""

    serial: int


@dataclass(eq=False)
class Buffer:
    """Flat storage: an input, a constant, or what steps of the plan write."""

    element: str
    size: Size
    #: The elements of a constant, which may be ``Deferred``.
    array: Array | None = None
    job: Pending | None = None
    #: What a printed plan calls it, if it is not just a temporary.
    name: str = ""

    @staticmethod
    def constant(array: Array, name: str = "") -> Buffer:
        flat = contiguous(array).reshape(-1)
        return Buffer(DType.of(array.dtype).storage, array.size, flat, name=name)

    @property
    def bytes(self) -> Size:
        return self.size * BYTES[self.element]


@dataclass(eq=False)
class Variable:
    """A scalar that is computed between kernels. One of type ``index`` is used as a ``Dim``."""

    type: str


@dataclass(frozen=True, eq=False)
class Expr:
    """A scalar op on other expressions, or a leaf.

    ``op`` is an MLIR op's name, whose ``detail`` is its predicate if it has one; or one of:

    - "literal": ``detail`` is the number.
    - "size", "scalar": ``detail`` is a run-time size, or a ``Variable``.
    - "argument": ``detail`` is the position of a block argument.
    - "extract": ``detail`` is a ``Load`` with one stride an axis, and ``args`` are indices into it.
    - "reduce": ``detail`` is the op that combines ``args[0]`` along the reduced axes.
    - "while": ``detail`` is a ``While``, and the number of the carried value that it gives.
    - "load", "position": see ``Leaf``.

    In a body that was just read, the ``detail`` of "size", "scalar" and "extract" is still a value
    of the IR, and "loop" stands for the index of the loop ``detail``.
    """

    op: str
    element: str
    args: tuple[Expr, ...] = ()
    detail: Any = None

    def reduces(self, combiner: str, term: Expr) -> bool:
        """Tells whether it is the reduction of ``term`` by the op ``combiner``."""
        return self.op == "reduce" and self.detail == combiner and self.args[0] is term

    def is_literal(self, number: float) -> bool:
        return self.op == "literal" and self.detail == number


@dataclass(frozen=True)
class While:
    """A loop that each element runs: ``carried = steps`` while ``condition`` holds.

    Its expressions are over ``parameters``, which stand for the ``args`` of a "while" node. The
    first of them are carried, one for each of ``steps``.
    """

    parameters: tuple[Expr, ...]
    condition: Expr
    steps: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Leaf(Expr):
    """A value that depends on the element's place. Unless it is a ``Load``, it is the address."""

    view: View

    def through(self, view: View) -> Self:
        return replace(self, view=view)


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Leaf):
    buffer: Buffer

    def array(self) -> Array | None:
        """Gives the elements, if they are constant."""
        source = self.buffer.array
        runs = [run for axis in self.view.axes for run in axis]
        if source is None or any(
            isinstance(n, Dim) for n in (self.view.offset, *(n for run in runs for n in run))
        ):
            return None
        return strided(source, self.view)


def load(buffer: Buffer, view: View) -> Load:
    return Load("load", buffer.element, buffer=buffer, view=view)


def new_tensor(element: str, view: View) -> Load:
    """Makes a dense ``view`` of a buffer that a kernel is about to fill."""
    return load(Buffer(element, product(view.shape)), view)


def stand_in(element: str) -> Buffer:
    """Makes a buffer that a kernel binds to its own scratch memory."""
    return Buffer.constant(np.zeros(1, stored_as(element).numpy), "packed")


def position(shape: Shape, axis: int) -> Leaf:
    """Gives each element's index along ``axis``."""
    strides = [int(n == axis) for n in range(len(shape))]
    return Leaf("position", "i64", view=View.strided(shape, strides))


def literal(number: float, element: str = "f32") -> Expr:
    return Expr("literal", element, (), number)


def widened_element(element: str) -> str:
    """Gives the type in which kernels compute with ``element``."""
    return "f32" if element in HALVES else element


def widened(expr: Expr) -> Expr:
    return Expr("arith.extf", "f32", (expr,)) if expr.element in HALVES else expr


def complex_part(z: Expr, number: int) -> Expr:
    """Gives the real part of ``z`` for 0, and the imaginary one for 1."""
    if z.op == "complex.create":
        return z.args[number]
    return Expr(COMPLEX_PARTS[number], part_of(z.element), (z,))


def compact(array: Array) -> Array:
    """Shrinks each broadcast axis of ``array`` to size 1."""
    return array[(*(slice(1 if step == 0 else None) for step in array.strides), ...)]


def constant(array: Array) -> Load:
    """Makes a load of ``array``, stored without its broadcast axes and in its own axis order."""
    stored = compact(array)
    order = sorted(range(array.ndim), key=lambda axis: -stored.strides[axis])
    dense = View.dense(stored.shape, order)
    strides = [dense.stride(axis) for axis in range(array.ndim)]
    return load(Buffer.constant(stored.transpose(order)), View.strided(array.shape, strides))


def nodes(root: Expr, stop: Container[Expr] = ()) -> list[Expr]:
    """Lists each node once, after its arguments.

    The arguments of those in ``stop`` are not visited.
    """
    if not root.args or root in stop:
        return [root]
    found: dict[Expr, None] = {}
    pending = [(root, iter(root.args))]
    while pending:
        for node in pending[-1][1]:
            if node.args and node not in found and node not in stop:
                pending.append((node, iter(node.args)))
                break
            found[node] = None
        else:
            found[pending.pop()[0]] = None
    return list(found)


def loads(root: Expr) -> list[Load]:
    return [node for node in nodes(root) if isinstance(node, Load)]


def views(root: Expr) -> list[View]:
    return [node.view for node in nodes(root) if isinstance(node, Leaf)]


def row_axis(root: Expr) -> int | None:
    """Finds the axis along which an "extract" reads neighbours in memory, if one does."""
    reads = (node for node in nodes(root) if node.op == "extract")
    for read in reads:
        for n, index in enumerate(read.args):
            is_contiguous = read.detail.view.stride(n) == 1
            if isinstance(index, Leaf) and index.op == "position" and is_contiguous:
                axes = range(len(index.view.axes))
                return next((axis for axis in axes if index.view.stride(axis) in (1, -1)), None)
    return None


def waiting(root: Expr) -> list[Load]:
    """Lists the loads whose buffer is still to be computed."""
    return [node for node in loads(root) if node.buffer.job is not None]


def replaced(root: Expr, changes: Mapping[Expr, Expr]) -> Expr:
    """Rebuilds ``root`` with each node in ``changes`` swapped for its value."""
    made: dict[Expr, Expr] = {}
    for node in nodes(root, changes):
        if node in changes:
            made[node] = changes[node]
        else:
            args = tuple(made[arg] for arg in node.args)
            same = args == node.args
            made[node] = node if same else Expr(node.op, node.element, args, node.detail)
    return made[root]


def viewed(root: Expr, change: Callable[[View], View | None]) -> Expr | None:
    """Applies ``change`` to every view in ``root``. Gives None if it fails for one."""
    changes: dict[Expr, Expr] = {}
    for leaf in nodes(root):
        if isinstance(leaf, Leaf):
            view = change(leaf.view)
            if view is None:
                return None
            if view != leaf.view:
                changes[leaf] = leaf.through(view)
    return replaced(root, changes) if changes else root


def permuted(root: Expr, order: Sequence[int]) -> Expr:
    """Puts the axes of every view in ``order``."""
    return regrouped(root, lambda view: view.permuted(order))


def regrouped(root: Expr, change: Callable[[View], View]) -> Expr:
    """Applies a ``change`` that cannot fail to every view in ``root``."""
    result = viewed(root, change)
    assert result is not None
    return result
