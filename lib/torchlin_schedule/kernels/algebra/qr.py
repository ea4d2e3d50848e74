"""Householder's QR, and products with its Q.

for each block of columns:
    for each column: make its reflector, and apply it to the block
    V = the block's reflectors
    for each strip C of the other columns:  W = V* C;  substitute by V* V and tau;  C -= V W
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Size, minimum
from torchlin_schedule import tuning
from torchlin_schedule.kernels.algebra.blocks import multiply, stepped, substitute, subtract_product
from torchlin_schedule.kernels.algebra.matrix import Matrix
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Operand, Stack, Workpiece
from torchlin_schedule.tiles.number import Number, NumberVar, pick
from torchlin_schedule.tiles.vector import Vector, where


class Reflector(NamedTuple):
    """The adjoint of ``1 - tau v v*`` takes a vector to ``beta`` and zeros, with LAPACK's sign.

    ``v`` is 1, and then the vector's tail times ``scale``.
    """

    beta: Vector
    tau: Number
    scale: Number

    @staticmethod
    def of(lead: Number, tail: Vector) -> Reflector:
        """Takes the vector's first element, and the squared length of the rest."""
        norm = (lead.squared_magnitude() + tail).apply("math.sqrt")
        is_done = Number(tail, lead.imag).is_zero()
        beta = where(is_done, lead.real, -norm.apply("math.copysign", lead.real))
        gap = lead - Number(beta)
        one = lead.like(1)
        return Reflector(
            beta, pick(is_done, one.like(0), -gap / beta), pick(is_done, one, one / gap)
        )


def _reflect_column(panel: Matrix, n: Size) -> Number:
    """Makes the reflector of column ``n`` of a block of columns, applies it, and gives its tau."""
    k = panel.k
    tail = k.var(panel.zero().real)
    overlaps = NumberVar(k, panel.zero())
    for i in k.range(n + 1, panel.rows):
        tail.value += panel[i, n].squared_magnitude()
        overlaps.value = overlaps.value.plus_product(panel[i, n].conjugate(), panel.load(i, 0))
    beta, tau, scale = Reflector.of(panel[n, n], tail.value)
    top = panel.load(n, 0)
    shares = tau.conjugate() * top.plus_product(scale.conjugate(), overlaps.value)
    columns = panel.column_numbers(0)
    panel.store(n, 0, stepped(columns, panel.number(n), top, Number(beta), top - shares))
    for i in k.range(n + 1, panel.rows):
        row = panel.load(i, 0)
        v = panel[i, n] * scale
        panel.store(i, 0, stepped(columns, panel.number(n), row, v, row.minus_product(v, shares)))
    return tau


def _reflect(panel: Matrix, taus: Matrix, room: Matrix, c: Matrix, by_adjoint: bool) -> None:
    """Applies the reflectors below the diagonal of a block of columns to ``c``."""
    side = panel.side
    v = room.part(0, 0, panel.rows)
    columns = v.column_numbers(0)
    for i in v.k.range(v.layout.padded(v.rows)):
        below = panel.load(i, 0)
        row = stepped(columns, v.number(i), below, below.like(1), below.like(0))
        v.store(i, 0, pick(columns < v.number(taus.columns), row, 0))
    overlaps = v.scratch(side, side)
    if side > 1:
        multiply(overlaps, v.adjoint(), v)
    shares = v.scratch(side, side * tuning.MOST_STRIP_VECTORS)

    def tau(n: int) -> Number:
        return taus[0, n].conjugate() if by_adjoint else taus[0, side - 1 - n]

    for block in c.k.blocks(c.columns, int(shares.columns)):
        strip = c.part(0, block.start, columns=block.size)
        w = shares.part(0, 0, columns=block.size)
        multiply(w, v.adjoint(), strip)
        in_order = (overlaps, w) if by_adjoint else (overlaps.reversed(), w.upside_down())
        substitute(*in_order, lambda n, row: row * tau(n))
        subtract_product(strip, v, w)


@dataclass(frozen=True)
class Householder(MatrixKernel):
    taus: Stack
    #: Room for one block of reflectors.
    room: Stack

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        taus = item.matrix(self.taus)
        room = item.matrix(self.room)
        for c in taus.vectors():
            panel = a.part(c, c, columns=a.side)
            taus.store(0, c, a.zero())
            for n in a.k.range(minimum(taus.columns - c, a.side)):
                taus[0, c + n] = _reflect_column(panel, n)
            with a.k.when(a.k.less(c + a.side, a.columns)):
                _reflect(panel, taus.part(0, c), room, a.part(c, c + a.side), by_adjoint=True)


@dataclass(frozen=True)
class TimesQ(MatrixKernel):
    """Multiplies ``a`` by the product of the reflectors."""

    reflectors: Operand
    taus: Operand
    room: Stack
    by_adjoint: bool

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        reflectors = item.read(self.reflectors, "lower")
        taus = item.read(self.taus)
        room = item.matrix(self.room)
        for done in taus.vectors():
            c = done if self.by_adjoint else a.layout.padded(taus.columns) - a.side - done
            _reflect(reflectors.part(c, c), taus.part(0, c), room, a.part(c, 0), self.by_adjoint)
