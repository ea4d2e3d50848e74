"""Loops, branches and assignable variables, written as Python's ``for`` and ``with``.

The body of a loop runs once, in Python, and emits the loop's block. Variables become SSA values as
that happens: a loop carries those that its body assigns, and a branch yields them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import MAX_SIZE, Atom, Dim, Size, bounds, ceil_div, minimum, terms
from torchlin_schedule.graph.layout import Shape, unravel
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.indices import Indices
from torchlin_schedule.tiles.vector import Vector, zeros

#: A ``Vector``, a ``Scalar`` or a bare value of the IR.
_T = TypeVar("_T")
#: A mask of one lane or a scalar of type i1, or a ``bool`` if it is known at compile time.
Condition: TypeAlias = Vector | Scalar | ir.Value | bool
_SIGNED_LESS = 2  # A predicate of arith.cmpi.


def _ssa(x: Any) -> ir.Value:
    if isinstance(x, Vector):
        return x.ssa
    return x.value if isinstance(x, Scalar) else x


def _in_place_of(x: _T, ssa: ir.Value) -> _T:
    """Wraps ``ssa`` as ``x`` is wrapped."""
    wrapped: Any = ssa
    if isinstance(x, Vector):
        wrapped = Vector(ssa, x.width, x.element)
    elif isinstance(x, Scalar):
        wrapped = Scalar(ssa, x.dtype)
    return wrapped


class Var(Generic[_T]):
    """A variable that loops and branches may assign, through ``value``. Its type stays the same."""

    __slots__ = ("_flow",)

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    @property
    def value(self) -> _T:
        return self._flow.region.read(self)

    @value.setter
    def value(self, new: _T) -> None:
        self._flow.region.assign(self, new)


@dataclass
class Region:
    """What is known about one block of the IR while it is being emitted."""

    outer: Region | None = None
    #: Set for the body of a loop, which gains an argument for each outer variable that it uses.
    loop_block: ir.Block | None = None
    #: The bytes of scratch memory that this region and those around it have taken.
    scratch: int = 0
    values: dict[Var[Any], Any] = field(default_factory=dict)
    declared: set[Var[Any]] = field(default_factory=set)
    #: The variables from outside that it assigns.
    assigned: dict[Var[Any], None] = field(default_factory=dict)
    arguments: dict[Var[Any], ir.Value] = field(default_factory=dict)

    def read(self, var: Var[_T]) -> _T:
        if var in self.values:
            return self.values[var]
        if self.outer is None:
            raise ValueError("a variable is used outside the loop or branch that made it")
        value = self.outer.read(var)
        if self.loop_block is not None:
            argument = self.loop_block.add_argument(_ssa(value).type, ir.Location.current)
            self.arguments[var] = argument
            value = self.values[var] = _in_place_of(value, argument)
        return value

    def assign(self, var: Var[_T], new: _T) -> None:
        if var not in self.declared and var not in self.assigned:
            self.read(var)
            self.assigned[var] = None
        self.values[var] = new


class Span(NamedTuple):
    """``size`` indices from ``start``. They are block ``number`` of an axis."""

    start: Size
    size: Size
    number: Size = 0

    @property
    def stop(self) -> Size:
        return self.start + self.size


class _LastWhen(NamedTuple):
    """The latest ``when``, for an ``otherwise`` to complete."""

    condition: ir.Value | bool
    op: ir.Operation | None = None
    arm: Region | None = None
    #: The values from before it of the variables that it assigns.
    before: Sequence[Any] = ()


class Flow:
    """Emits the control flow and the index arithmetic of one function.

    An index is a ``Size``: an ``int``, or a polynomial whose bounds are tracked. A loop that
    provably has one step leaves no loop in the IR, and one that has none leaves nothing.
    """

    def __init__(self) -> None:
        self._atoms: dict[Atom, ir.Value] = {}
        self._branch: _LastWhen | None = None
        self.index = Indices(self._atoms.__getitem__)
        self.region = Region()

    # Indices

    def symbol(self, value: ir.Value, low: float = 0, high: float = MAX_SIZE) -> Dim:
        """Makes an index of an i64 that lies from ``low`` to ``high``."""
        symbol = Dim.of(None, low, high)
        assert symbol.atom is not None
        self._atoms[symbol.atom] = value
        return symbol

    def define(self, local: Dim, size: Size) -> None:
        """Gives a ``local_size`` its value, once."""
        assert local.atom is not None and local.atom not in self._atoms
        self._atoms[local.atom] = self.index(size)

    def scalar(self, size: Size) -> Scalar:
        """Gives an index as a scalar."""
        return Scalar(self.index(size), I64)

    def pin(self, size: Size) -> Size:
        """Computes ``size`` here, once, rather than in each loop that uses it."""
        if not isinstance(size, Dim):
            return size
        shift = terms(size).get((), 0)
        return self.symbol(self.index(size - shift), *bounds(size - shift)) + shift

    def opaque(self, size: Size) -> Size:
        """Pins ``size``, and hides it from LLVM, which may else redo a minimum in an inner loop."""
        if not isinstance(size, Dim):
            return size
        return self.symbol(llvm.in_register(self.index(size)), *bounds(size))

    def coordinates(self, index: Size, sizes: Shape) -> list[Size]:
        """Unravels ``index``. Each coordinate is known to lie inside its axis."""
        return [
            self.symbol(self.index(i), 0, bounds(size)[1] - 1) if isinstance(i, Dim) else i
            for i, size in zip(unravel(index, sizes), sizes, strict=True)
        ]

    def block(self, number: Size, step: int, total: Size) -> Span:
        """Gives one of the blocks of ``step`` that cover ``total``. Only the last may be short."""
        if isinstance(total, int) and total <= step:
            return Span(0, total)
        size = step if total % step == 0 else minimum(total - number * step, step)
        if isinstance(size, Dim):
            size = self.symbol(self.index(size), 1, step)
        return Span(number * step, size, number)

    def less(self, a: Size, b: Size) -> ir.Value | bool:
        """Compares two indices. The result is a ``bool`` where ``a < b`` can be decided now."""
        low, high = bounds(b - a)
        if low > 0 or high <= 0:
            return low > 0
        operands = self.index(a), self.index(b)
        predicate = emit.integer(_SIGNED_LESS)
        return emit.value("arith.cmpi", emit.type_("i1"), *operands, predicate=predicate)

    # Variables

    def var(self, initial: _T) -> Var[_T]:
        """Declares a variable, which lasts until the loop or branch around it ends."""
        var: Var[_T] = Var(self)
        self.region.declared.add(var)
        self.region.values[var] = initial
        return var

    def vars(self, initial: Iterable[_T]) -> list[Var[_T]]:
        return [self.var(x) for x in initial]

    def _assign_results(self, variables: Iterable[Var[Any]], op: ir.Operation) -> None:
        for var, result in zip(variables, op.results, strict=True):
            var.value = _in_place_of(var.value, result)

    @contextmanager
    def _inside(self, block: ir.Block, is_loop: bool = False) -> Iterator[Region]:
        outer = self.region
        self.region = Region(outer, block if is_loop else None, outer.scratch)
        try:
            with self.index.scope(), ir.InsertionPoint(block):
                yield self.region
        finally:
            self.region = outer

    # Loops

    def _carry(self, body: Region, terminator: str, *first: ir.Value) -> list[Var[Any]]:
        """Ends the body of a loop. Gives the variables that it carries: those that it assigns."""
        assert body.loop_block is not None
        carried = [var for var in body.arguments if var in body.assigned]
        with ir.InsertionPoint(body.loop_block):
            emit.op(terminator, [*first, *(_ssa(body.values[var]) for var in carried)])
        for var, argument in body.arguments.items():
            if var not in body.assigned:
                argument.replace_all_uses_with(_ssa(var.value))
                body.loop_block.erase_argument(ir.BlockArgument(argument).arg_number)
        return carried

    def range(self, start: Size | Scalar, stop: Size | Scalar | None = None) -> Iterator[Size]:
        """Loops as Python's ``range`` does. The body must not ``break`` or ``return``."""
        limits = (0, start) if stop is None else (start, stop)
        first, end = (
            self.symbol(x.value, -MAX_SIZE) if isinstance(x, Scalar) else x for x in limits
        )
        if bounds(end - first)[1] <= 0:
            return
        if end - first == 1:
            yield first
            return
        operands = [self.index(first), self.index(end), self.index(1)]
        loop = emit.op("scf.for", operands, regions=1)
        block = loop.regions[0].blocks.append(llvm.word())
        with self._inside(block, is_loop=True) as body:
            yield self.symbol(block.arguments[0], bounds(first)[0], bounds(end)[1] - 1)
        if carried := self._carry(body, "scf.yield"):
            initial = [_ssa(var.value) for var in carried]
            carrying = emit.op("scf.for", operands + initial, [x.type for x in initial], 1)
            block.append_to(carrying.regions[0])
            loop.erase()
            self._assign_results(carried, carrying)

    def unrolled(self, start: Size, count: Size, times: int) -> Iterator[Size]:
        """Loops over ``count`` indices from ``start``, with ``times`` copies of the body a step."""
        for n in self.range(count // times):
            yield from (start + n * times + copy for copy in range(times))
        for n in self.range(count % times):
            yield start + count // times * times + n

    def grid(self, sizes: Shape) -> Iterator[list[Size]]:
        """Nests a loop for each size, the outermost first."""
        if not sizes:
            yield []
            return
        for outer in self.range(sizes[0]):
            for inner in self.grid(sizes[1:]):
                yield [outer, *inner]

    def blocks(self, total: Size, step: int) -> Iterator[Span]:
        """Loops over the blocks of ``step`` indices that cover ``total``."""
        low, high = bounds(total)
        if low > 0 and high <= step:
            yield Span(0, total)
            return
        for number in self.range(ceil_div(total, step)):
            yield self.block(number, step, total)

    def summing(self, count: Size, totals: Sequence[Var[Vector]], block: int) -> Iterator[Size]:
        """Loops ``count`` times, while the body adds to ``totals``.

        Each ``block`` steps make a partial sum that starts from 0, which keeps float errors small.
        """
        for part in self.blocks(count, block):
            earlier = [total.value for total in totals]
            for total, x in zip(totals, earlier, strict=True):
                total.value = zeros(x.width, x.element)
            yield from self.range(part.start, part.stop)
            for total, x in zip(totals, earlier, strict=True):
                total.value = x + total.value

    def while_(self, condition: Callable[[], Scalar]) -> Iterator[None]:
        """Loops for as long as ``condition()`` holds."""
        holder = emit.op("scf.execute_region", regions=1)
        block = holder.regions[0].blocks.append()
        with self._inside(block, is_loop=True) as body:
            holds = condition().value
            with self.when(holds):
                yield
        carried = self._carry(body, "scf.condition", holds)
        initial = [_ssa(var.value) for var in carried]
        types = [x.type for x in initial]
        loop = emit.op("scf.while", initial, types, 2)
        block.append_to(loop.regions[0])
        holder.erase()
        with emit.body(loop, types, 1) as passed:
            emit.op("scf.yield", passed)
        self._assign_results(carried, loop)

    # Branches

    @contextmanager
    def _known_arm(self, is_taken: bool) -> Iterator[None]:
        """Emits an arm in line if it is always taken, and else throws its code away."""
        if is_taken:
            yield
            return
        holder = emit.op("scf.execute_region", regions=1)
        with self._inside(holder.regions[0].blocks.append()):
            yield
        holder.erase()

    def _join(self, op: ir.Operation, arms: Sequence[Region]) -> ir.Operation:
        """Ends the blocks of ``op``. Gives a branch that yields what ``arms`` have assigned."""
        assigned = list({var: None for arm in arms for var in arm.assigned})
        blocks = [region.blocks[0] for region in op.regions]
        for block, arm in zip(blocks, arms, strict=True):
            with ir.InsertionPoint(block):
                emit.op("scf.yield", [_ssa(arm.read(var)) for var in assigned])
        if not assigned and not op.results:
            return op
        types = [_ssa(var.value).type for var in assigned]
        yielding = emit.op("scf.if", [op.operands[0]], types, 2)
        for block, region in zip(blocks, yielding.regions, strict=True):
            block.append_to(region)
        op.erase()
        self._assign_results(assigned, yielding)
        return yielding

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        """Runs the body only if ``condition`` holds."""
        if isinstance(condition, bool):
            with self._known_arm(condition):
                yield
            self._branch = _LastWhen(condition)
            return
        holds = condition.scalar() if isinstance(condition, Vector) else _ssa(condition)
        op = emit.op("scf.if", [holds], regions=2)
        op.regions[1].blocks.append()
        with self._inside(op.regions[0].blocks.append()) as arm:
            yield
        before = [var.value for var in arm.assigned]
        self._branch = _LastWhen(holds, self._join(op, [arm, Region(self.region)]), arm, before)

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Runs the body only if the ``when`` directly before it has not run."""
        branch, self._branch = self._branch, None
        if branch is not None and isinstance(branch.condition, bool):
            with self._known_arm(not branch.condition):
                yield
            return
        if branch is None or branch.op != ir.InsertionPoint.current.block.operations[-1].operation:
            raise ValueError("k.otherwise() must come directly after a k.when()")
        assert branch.op is not None and branch.arm is not None
        for var, value in zip(branch.arm.assigned, branch.before, strict=True):
            var.value = value
        for region in branch.op.regions:
            region.blocks[0].operations[-1].erase()
        with self._inside(branch.op.regions[1].blocks[0]) as arm:
            yield
        self._join(branch.op, [branch.arm, arm])
        self._branch = None
