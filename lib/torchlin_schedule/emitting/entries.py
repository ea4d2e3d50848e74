"""The ways into a module's machine code: an entry for each function, and what IREE dispatches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torchlin_ir import abi, emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_schedule.emitting import threads
from torchlin_schedule.emitting.words import (
    Routine,
    Words,
    address_of,
    call,
    function,
    give,
    read_unsigned,
)
from torchlin_schedule.tiles import llvm

#: Writes the addresses of its other bindings into its first, which is a frame. IREE's virtual
#: machine cannot see addresses. The constant is ``first word << COUNT_BITS | count``.
BIND, COUNT_BITS = "bind", 8
#: Fills in the table of ``abi.EXPORT_FUNCTION``. It binds that table, the weights and the globals.
LOCATE = "locate"
#: The words with the constants and the bindings in ``iree_hal_executable_dispatch_state_v0_t``.
_CONSTANTS, _BINDINGS = 3, 4


def dispatch_name(number: int) -> str:
    """Names the function that makes a call, with a workgroup for each thread. It binds a frame."""
    return f"dispatch_{number}"


def exports(functions: int, most_bindings: int) -> dict[str, int]:
    """Gives the number of bindings of each function that IREE dispatches."""
    return {BIND: most_bindings, LOCATE: 3} | dict.fromkeys(map(dispatch_name, range(functions)), 1)


@contextmanager
def _dispatched(name: str) -> Iterator[tuple[Words, Scalar]]:
    """Defines a function for IREE. Gives its bindings and its constant."""
    with llvm.function(name, ["!llvm.ptr"] * 3, "i32") as (_, pointer, _):
        state = Words(Scalar(llvm.as_address(pointer), I64))
        yield Words(state[_BINDINGS]), read_unsigned(state[_CONSTANTS], "i32")
        emit.op("llvm.return", [llvm.constant(0, "i32")])


def define_entries(programs: Sequence[str]) -> None:
    for program in dict.fromkeys(programs):
        llvm.declare(program, ["i64"])
    for number, program in enumerate(programs):
        with function(f"entry_{number}", 1, "i64") as k:
            call(threads.CALL, k.arguments[0], address_of(program))
            give(Words(k.arguments[0])[abi.STATUS])
        with _dispatched(dispatch_name(number)) as (bindings, _):
            call(threads.JOIN, bindings[0], address_of(program))
    with _dispatched(BIND) as (bindings, constant):
        addresses = Words(bindings[0]).at(constant >> COUNT_BITS)
        for n in Routine([]).count(0, constant & (2**COUNT_BITS - 1)):
            addresses[n] = bindings[n + 1]
    with _dispatched(LOCATE) as (bindings, _):
        table = Words(bindings[0])
        table[abi.TABLE_WEIGHTS] = bindings[1]
        table[abi.TABLE_GLOBALS] = bindings[2]
        table[abi.TABLE_WORKER] = address_of(threads.WORKER)
        for number in range(len(programs)):
            table[abi.TABLE_ENTRIES + number] = address_of(f"entry_{number}")
