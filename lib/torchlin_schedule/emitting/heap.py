"""The memory of a call: its arena, the allocator in that, and what it asks its host for.

    arena:  each thread's scratch | the program's locals | the heap

The allocator takes the first gap that fits, so memory that was just in use, and is in the cache,
serves again. Blocks are listed in the order of their addresses, and count their references: that is
how a loop knows that it may write a tensor in place. An address outside the heap has no count.
"""

from __future__ import annotations

from torchlin_ir import abi, emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, maximum, minimum, where
from torchlin_schedule.emitting.words import Words, function, give
from torchlin_schedule.tiles import llvm

OPEN, ALLOCATE, RETAIN, RELEASE, IS_UNIQUE, REQUEST, DELIVER = (
    f"torchlin_{name}"
    for name in ("open", "allocate", "retain", "release", "is_unique", "request", "deliver")
)
#: The number of inputs and the result of each function that a program calls.
FUNCTIONS = {
    OPEN: (3, "void"),
    ALLOCATE: (2, "i64"),
    RETAIN: (2, "void"),
    RELEASE: (2, "void"),
    IS_UNIQUE: (2, "i64"),
    REQUEST: (6, "void"),
    DELIVER: (2, "void"),
}

#: A block starts with a line that holds the next block, its own end, and its count.
_NEXT, _END, _COUNT = range(3)
_LINE_BYTES = 8 * abi.LINE
#: No host has this many bytes, and sums of a few such counts do not overflow.
_MOST_BYTES = 2**60
_MOST_SLACK = 2 << 30


def _ask_for_arena(frame: Words, needed: Scalar) -> None:
    """Stops the program. Half as much again is wanted, so that restarts cost little in all."""
    frame[abi.STATUS] = abi.WANTS_MEMORY
    frame[abi.ARENA_LEAST] = needed
    generous = needed + minimum(needed >> 1, _MOST_SLACK)
    frame[abi.ARENA_WANTED] = maximum(generous, frame[abi.ARENA_HINT])


def _define_open() -> None:
    """Divides the arena. ``expected`` is a guess at the bytes that the heap will need."""
    with function(OPEN, 3) as k:
        address, locals_bytes, expected = k.arguments
        frame = Words(address)
        arena = frame[abi.ARENA]
        scratch_end = frame[abi.THREADS] * abi.SCRATCH_BYTES
        heap_start = (scratch_end + locals_bytes + _LINE_BYTES) & -_LINE_BYTES
        frame[abi.LOCALS] = arena + scratch_end
        frame[abi.HEAP] = arena + heap_start
        frame[abi.HEAP_END] = arena + frame[abi.ARENA_BYTES]
        frame[abi.FIRST_BLOCK] = 0
        frame[abi.ARENA_HINT] = heap_start + minimum(expected, _MOST_SLACK)
        with k.when(frame[abi.ARENA_BYTES] < heap_start):
            _ask_for_arena(frame, heap_start)


def _define_allocate() -> None:
    """Takes a block, and gives the address of its data: 0 once the program has stopped."""
    with function(ALLOCATE, 2, "i64") as k:
        address, wanted = k.arguments
        frame = Words(address)
        size = (minimum(maximum(wanted, 1), _MOST_BYTES) + 2 * _LINE_BYTES - 1) & -_LINE_BYTES
        link = k.var(frame.at(abi.FIRST_BLOCK).address)
        start = k.var(frame[abi.HEAP])

        def following() -> Scalar:
            return Words(link.value)[_NEXT]

        for _ in k.while_(lambda: (following() != 0) & (following() - start.value < size)):
            link.value = following()
            start.value = Words(link.value)[_END]
        block, end = Words(start.value), start.value + size
        is_going = frame[abi.STATUS] == abi.DONE
        fits = end <= frame[abi.HEAP_END]
        with k.when(is_going & fits):
            block[_NEXT] = following()
            block[_END] = end
            block[_COUNT] = 1
            Words(link.value)[_NEXT] = block.address
        with k.when(is_going & ~fits):
            _ask_for_arena(frame, end - frame[abi.ARENA])
        give(where(is_going & fits, block.address + _LINE_BYTES, 0))


def _block_of(address: Scalar, data: Scalar) -> tuple[Words, Scalar]:
    """Gives the block in front of ``data``, and whether there is one."""
    frame = Words(address)
    return Words(data - _LINE_BYTES), (data >= frame[abi.HEAP]) & (data < frame[abi.HEAP_END])


def _define_counts() -> None:
    with function(RETAIN, 2) as k:
        block, is_ours = _block_of(*k.arguments)
        with k.when(is_ours):
            block[_COUNT] += 1
    with function(RELEASE, 2) as k:
        block, is_ours = _block_of(*k.arguments)
        with k.when(is_ours):
            block[_COUNT] -= 1
            with k.when(block[_COUNT] == 0):
                link = k.var(Words(k.arguments[0]).at(abi.FIRST_BLOCK).address)
                for _ in k.while_(lambda: Words(link.value)[_NEXT] != block.address):
                    link.value = Words(link.value)[_NEXT]
                Words(link.value)[_NEXT] = block[_NEXT]
    with function(IS_UNIQUE, 2, "i64") as k:
        block, is_ours = _block_of(*k.arguments)
        count = k.var(Scalar.of(0))
        with k.when(is_ours):
            count.value = block[_COUNT]
        give((count.value == 1).to(I64))


def saturating_product(a: Scalar, b: Scalar) -> Scalar:
    halves = emit.op("arith.mului_extended", [a.value, b.value], [llvm.word()] * 2).results
    low, high = (Scalar(half, I64) for half in halves)
    return where((high == 0) & (low >= 0), minimum(low, _MOST_BYTES), _MOST_BYTES)


def _define_request() -> None:
    """Stops the program with ``status``, unless the host has supplied a result of these sizes."""
    with function(REQUEST, 6) as k:
        frame, descriptor = map(Words, k.arguments[:2])
        rank, element_bytes, has_changed, status = k.arguments[2:]
        with k.when((has_changed | descriptor[abi.WANTED]) != 0):
            size = k.var(element_bytes)
            for axis in k.count(0, rank):
                size.value = saturating_product(size.value, descriptor[abi.SIZES + axis])
            descriptor[abi.BYTES] = size.value
            descriptor[abi.WANTED] = maximum(size.value, 1)
            frame[abi.STATUS] = status


def _copy(target: Scalar, source: Scalar, kind: str) -> None:
    piece = llvm.load(llvm.as_pointer(source.value), emit.type_(kind), 1)
    llvm.store(llvm.as_pointer(target.value), piece, 1)


def _define_deliver() -> None:
    """Copies a late result from the heap to the memory that the host has supplied."""
    with function(DELIVER, 2) as k:
        descriptor, target = Words(k.arguments[0]), k.arguments[1]
        source, size = descriptor[abi.SOURCE], descriptor[abi.BYTES]
        for line in k.count(0, size // _LINE_BYTES):
            at = line * _LINE_BYTES
            _copy(target + at, source + at, f"vector<{_LINE_BYTES}xi8>")
        for at in k.count(size & -_LINE_BYTES, size):
            _copy(target + at, source + at, "i8")


def define_heap() -> None:
    _define_open()
    _define_allocate()
    _define_counts()
    _define_request()
    _define_deliver()
