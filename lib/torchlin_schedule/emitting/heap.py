"""The allocator of a program's arena.

It takes the first gap that fits, so memory that was just in use, and is in the cache, serves again.
Blocks are listed in the order of their addresses, and count their references: that is how a loop
knows that it may write a tensor in place. An address outside the arena has no count.
"""

from __future__ import annotations

from torchlin_ir import emit
from torchlin_ir.scalar import Scalar, maximum, minimum, where
from torchlin_schedule.emitting import control_block as c
from torchlin_schedule.emitting.words import function, get, put, repeat, when

ALLOCATE, RETAIN, RELEASE, IS_UNIQUE = (
    f"torchlin_{name}" for name in ("allocate", "retain", "release", "is_unique")
)
#: A block starts with a line that holds the next block, its own end, and the count.
_HEADER, _END, _COUNT = 64, 8, 16
_MOST_BYTES = 2**60


def _is_ours(control: Scalar, address: Scalar) -> Scalar:
    return (address >= get(control + c.HEAP)) & (address < get(control + c.HEAP_END))


def _allocate() -> None:
    """Gives 0 once the program has stopped."""
    with function(ALLOCATE, 2, "i64") as (control, wanted):
        size = (minimum(maximum(wanted, 1), _MOST_BYTES) + 2 * _HEADER - 1) & -_HEADER
        link, start = repeat(
            lambda link, start: (get(link) != 0) & (get(link) - start < size),
            [control + c.FIRST_BLOCK, get(control + c.HEAP)],
            lambda link, _: [get(link), get(get(link) + _END)],
        )
        going, fits = (
            get(control + c.STATUS) == c.RUNNING,
            start + size <= get(control + c.HEAP_END),
        )
        with when(going & fits):
            put(start, get(link))
            put(start + _END, start + size)
            put(start + _COUNT, 1)
            put(link, start)
        with when(going & ~fits):
            put(control + c.STATUS, c.OUT_OF_MEMORY)
            put(control + c.NEEDED, start + size - get(control + c.ARENA))
        emit.op("llvm.return", [where(going & fits, start + _HEADER, 0).value])


def define_heap() -> None:
    _allocate()
    with function(RETAIN, 2) as (control, address), when(_is_ours(control, address)):
        put(address - _HEADER + _COUNT, get(address - _HEADER + _COUNT) + 1)
    with function(RELEASE, 2) as (control, address), when(_is_ours(control, address)):
        block = address - _HEADER
        put(block + _COUNT, left := get(block + _COUNT) - 1)
        with when(left == 0):
            (link,) = repeat(
                lambda link: get(link) != block, [control + c.FIRST_BLOCK], lambda x: [get(x)]
            )
            put(link, get(block))
    with function(IS_UNIQUE, 2, "i64") as (control, address):
        ours = _is_ours(control, address)
        count = get(where(ours, address - _HEADER + _COUNT, control))
        emit.op("llvm.return", [where(ours & (count == 1), count, 0).value])
