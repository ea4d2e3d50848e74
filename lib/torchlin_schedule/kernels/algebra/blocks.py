"""Products and substitutions on blocks, in which the factorizations do most of their work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.kernels.algebra.matrix import Matrix
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.number import Number, NumberVar, pick
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector

Tile = list[list[Number]]


def panels(m: Matrix, size: Size) -> Iterator[Span]:
    """Loops over runs of blocks. What follows one is updated by all its blocks in one product."""
    return m.k.blocks(size, tuning.PANEL_COLUMNS)


def _strips(c: Matrix) -> Iterator[list[Size]]:
    """Loops over groups of as many vectors of a row as a tile has room for in the registers."""
    machine = c.k.machine
    registers = machine.registers * machine.width_of("f64") // c.layout.width
    count = max((registers - 4) // (c.side * len(c.planes)), 1)
    count = min(count, tuning.MOST_STRIP_VECTORS)
    whole = ceil_div(c.columns, c.side) // count
    for strip in c.k.range(whole):
        yield [(strip * count + n) * c.side for n in range(count)]
    if count > 1:
        for j in c.vectors(whole * count * c.side):
            yield [j]


def _tile(a: Matrix, i: Size, b: Matrix, columns: Sequence[Size], initial: Tile) -> Tile:
    """Adds to ``initial`` a block of rows of ``a`` times some vectors of ``b``, term by term."""
    k = a.k
    rows = [i + n for n in range(a.side)]
    if len(a.planes) == 1 and not a.layout.is_interleaved:
        lanes = [Lanes(j, b.side) for j in columns]
        start = [[x.real for x in row] for row in initial]
        sums = matmul(k, a.as_tensor(), rows, b.as_tensor(), lanes, initial=start)
        return [list(map(Number, row)) for row in sums]
    totals = [[NumberVar(k, x) for x in row] for row in initial]
    for p in k.range(b.rows):
        vectors = [b.load(p, j) for j in columns]
        for row, own in zip(rows, totals, strict=True):
            factor = a[row, p]
            for total, x in zip(own, vectors, strict=True):
                if a.layout.is_interleaved:  # As in ``eliminate``.
                    total.value += (factor * x).rounded()
                else:
                    total.value = total.value.plus_product(factor, x)
    return [[total.value for total in row] for row in totals]


def _store_tile(c: Matrix, i: Size, columns: Sequence[Size], tile: Tile) -> None:
    for n, row in enumerate(tile):
        for j, x in zip(columns, row, strict=True):
            c.store(i + n, j, x)


def multiply(c: Matrix, a: Matrix, b: Matrix) -> None:
    """Sets ``c = a @ b``, for one block of rows."""
    for columns in _strips(c):
        _store_tile(c, 0, columns, _tile(a, 0, b, columns, [[c.zero()] * len(columns)] * c.side))


def subtract_product(c: Matrix, a: Matrix, b: Matrix, only_upper: bool = False) -> None:
    """Does ``c -= a @ b``. With ``only_upper``, what lies below the diagonal becomes undefined."""
    with c.k.when(c.k.less(0, b.rows)):
        for columns in _strips(c):
            for i in c.steps(0, minimum(c.rows, columns[-1] + c.side) if only_upper else c.rows):
                negated = [[-c.load(i + n, j) for j in columns] for n in range(c.side)]
                sums = _tile(a, i, b, columns, negated)
                tile = [[x.each(lambda part: 0.0 - part) for x in row] for row in sums]
                _store_tile(c, i, columns, tile)


def substitute(
    t: Matrix, x: Matrix, finish: Callable[[int, Number], Number] = lambda _, row: row
) -> None:
    """Solves for the first block of rows of ``x``, by what is below the diagonal of ``t``.

    Each row goes through ``finish``, which may divide it by the diagonal.
    """
    for j in x.vectors():
        rows: list[Number] = []
        for i, row in enumerate(x.load_square(0, j)):
            for p, solved in enumerate(rows):
                row = row.minus_product(t[i, p], solved)
            rows.append(finish(i, row))
        x.store_square(0, j, rows)


def stepped(
    columns: Vector, j: Vector, before: Number | float, at: Number, after: Number
) -> Number:
    """Picks for each lane by whether its column is before ``j``, is ``j``, or comes after."""
    return pick(columns > j, after, pick(columns.equals(j), at, before))


def eliminate(panel: Matrix, i: Size, j: Size, ratio: Number, pivot_row: Number) -> None:
    """Takes ``ratio`` times the pivot's row from row ``i``, and keeps ``ratio`` in column ``j``.

    ``panel`` is one vector wide. The product is rounded first: that turns the rounded 1/3 times 6
    into 2, and so finds that [[3, 6], [1, 2]] is singular.
    """
    if panel.layout.is_interleaved:
        panel.store(i, 0, ratio)
        return
    row = panel.load(i, 0)
    rest = row - (ratio * pivot_row).rounded()
    panel.store(i, 0, stepped(panel.column_numbers(0), panel.number(j), row, ratio, rest))
