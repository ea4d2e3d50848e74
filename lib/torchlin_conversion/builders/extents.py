"""Keeps every tensor within ``MAX_SIZE`` elements, so that no arithmetic on its sizes overflows.

A size of 0 counts as 1 here. So the limit also holds for each axis and for each product of axes,
which is what ``torchlin_ir.size`` and both back ends assume.

Builders note the shape of each tensor that they make, stored or not. When a block is complete, the
few shapes that no other one covers become one assertion, as early as their sizes are known.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import MAX_SIZE, Atom, Dim, Size, bounds, leaves, maximum, terms, to_index

TOO_LARGE = "a tensor is too large: it has more than 2**48 elements, if a size of 0 counts as 1"
#: Sums of a few terms that are no greater than this stay within an int64.
_SAFE_TERM = 2**59


@dataclass(frozen=True)
class _Extent:
    """The product of ``scale`` and of ``factors``, each of which counts as at least 1."""

    scale: int
    factors: Counter[Size]

    @staticmethod
    def of(shape: Iterable[Size]) -> _Extent:
        """A size that is a product counts as its factors, so that it cannot wrap unnoticed."""
        scale = 1
        factors: list[Size] = []
        for size in shape:
            if not isinstance(size, Dim):
                scale *= max(int(size), 1)
                continue
            (atoms, number), *others = size.terms.items()
            if others or number < 0 or any(atom.bounds[0] < 0 for atom in atoms):
                factors.append(size)
            else:
                scale *= number
                factors += [_alone(atom) for atom in atoms if atom.bounds[1] > 1]
        return _Extent(scale, Counter(factors))

    @property
    def most(self) -> float:
        return self.scale * math.prod(max(bounds(n)[1], 1) for n in self.factors.elements())

    def covers(self, other: _Extent) -> bool:
        return self.scale >= other.scale and self.factors >= other.factors

    def fits(self) -> Scalar:
        """Divides the limit by the factors, where multiplying them could overflow."""
        index = ir.IndexType.get()
        *others, last = self.factors.elements()
        room = emit.index(MAX_SIZE // self.scale)
        for factor in others:
            room = emit.value("arith.divui", index, room, to_index(maximum(factor, 1)))
        needed = to_index(maximum(last, 1) if others or self.scale > MAX_SIZE else last)
        a, b = (emit.value("arith.index_cast", emit.type_("i64"), n) for n in (needed, room))
        return Scalar(a, I64) <= Scalar(b, I64)


def _alone(atom: Atom) -> Dim:
    return Dim({(atom,): 1})


def _large_terms(size: Size, seen: set[Atom]) -> Iterator[_Extent]:
    """The products inside ``size`` that might overflow."""
    for atoms, number in terms(size).items():
        parts = [_alone(atom) for atom in atoms]
        if len(atoms) > 1 or (atoms and abs(number) > 1):
            magnitudes = [n if bounds(n)[0] >= -1 else maximum(n, -n) for n in parts]
            if (term := _Extent.of([abs(number), *magnitudes])).most > _SAFE_TERM:
                yield term
        for atom in atoms:
            if atom.kind != "value" and atom not in seen:
                seen.add(atom)
                for operand in atom.args:
                    yield from _large_terms(operand, seen)


def uses_tensors(op: ir.Operation) -> bool:
    """Whether ``op`` makes a tensor, or may do so inside."""
    return bool(len(op.regions)) or any(isinstance(x.type, ir.ShapedType) for x in op.results)


@dataclass
class _Ledger:
    """The shapes of the tensors that one block makes."""

    block: ir.Block
    outer: _Ledger | None
    shapes: set[tuple[Size, ...]] = field(default_factory=set)
    atoms: set[Atom] = field(default_factory=set)
    #: Those that hold once the block has got this far, and those of them that need a check.
    known: list[_Extent] = field(default_factory=list)
    due: list[_Extent] = field(default_factory=list)

    def knows(self, extent: _Extent) -> bool:
        if any(other.covers(extent) for other in self.known):
            return True
        return self.outer is not None and self.outer.knows(extent)

    def add(self, extent: _Extent) -> None:
        if self.knows(extent):
            return
        if ir.InsertionPoint.current.block == self.block:
            self.known.append(extent)
            self.due.append(extent)
        else:  # Inside an op of another dialect.
            require(extent.fits(), TOO_LARGE)

    def settle(self) -> None:
        """Checks each extent before the first op on tensors that follows its last unknown."""
        ops = emit.operations(self.block)
        after = {op: position for position, op in enumerate(ops, 1)}
        end = len(ops) - ops[-1].has_trait(ir.IsTerminatorTrait)
        groups: dict[int, list[_Extent]] = {}
        for extent in self.due:
            values = [atom.args[0] for size in extent.factors for atom in leaves(size)]
            results = [x for x in values if isinstance(x, ir.OpResult)]
            first = max((after.get(x.owner.operation, 0) for x in results), default=0)
            place = next((n for n in range(first, end) if uses_tensors(ops[n])), end)
            groups.setdefault(place, []).append(extent)
        for place, group in groups.items():
            needed = [a for a in group if not any(b is not a and b.covers(a) for b in group)]
            with ir.InsertionPoint(ops[place] if place < len(ops) else self.block):
                require(reduce(Scalar.__and__, [extent.fits() for extent in needed]), TOO_LARGE)


_ledger: ContextVar[_Ledger | None] = ContextVar("extents", default=None)


@contextmanager
def limited_extents(block: ir.Block) -> Iterator[None]:
    """Checks, on leaving, the shapes that were noted for ``block`` meanwhile."""
    ledger = _Ledger(block, _ledger.get())
    token = _ledger.set(ledger)
    try:
        yield
    finally:
        _ledger.reset(token)
    if ledger.due:
        ledger.settle()


def require_room(shape: Sequence[Size]) -> None:
    """Refuses the op, or stops the running model, unless a tensor can have ``shape``."""
    static = [int(size) for size in shape if not isinstance(size, Dim)]
    if min(static, default=0) < 0:
        require(False, f"a size is negative: {list(shape)}")
    if math.prod(size or 1 for size in static) > MAX_SIZE:
        require(False, TOO_LARGE)
    ledger = _ledger.get()
    if len(static) == len(shape) or ledger is None or tuple(shape) in ledger.shapes:
        return
    is_own = ir.InsertionPoint.current.block == ledger.block
    if is_own:
        ledger.shapes.add(tuple(shape))
    for size in shape:
        require(size >= 0, "a size is negative")
        for term in _large_terms(size, ledger.atoms if is_own else set()):
            ledger.add(term)
    if (extent := _Extent.of(shape)).most > MAX_SIZE:
        ledger.add(extent)


def admit(shape: Sequence[Size]) -> None:
    """``require_room`` for a tensor from elsewhere, whose sizes nothing has bounded yet.

    What lies in memory is within the limit. An empty tensor may have any other sizes.
    """
    require_room([size for size in shape if not isinstance(size, Dim)])
    ledger, extent = _ledger.get(), _Extent.of(shape)
    if ledger is None or not extent.factors:
        return
    if extent.factors.total() == 1 and 0 not in shape:
        ledger.known.append(extent)
    else:
        ledger.add(extent)


def assume_room(shape: Sequence[Size]) -> None:
    """Notes that a tensor has ``shape``, which the caller of this function has checked."""
    if (ledger := _ledger.get()) is not None:
        ledger.known.append(_Extent.of(shape))
