"""An entry to a program for a caller that has threads and memory of its own.

IREE only loads the code. The module's ``main`` gives the address of a C function
``void (int64 first, int64 stop, void *control)``, which does the work of those workers.
The caller fills in the control block: all ``BINDINGS``, the ports, ``WORKERS`` and ``HEAP_END``.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.names import TENSOR_TYPE
from torchlin_ir.scalar import Scalar
from torchlin_schedule.emitting import hal, threads, words
from torchlin_schedule.tiles import llvm

_WORKERS, _LOCATE = "direct_workers", "direct_locate"
#: The number of bindings of each function that IREE dispatches.
EXPORTS = {_LOCATE: 1}


def define_entries(program: str) -> None:
    llvm.declare(threads.ENTER, ["i64"] * 2)
    llvm.declare(program, ["i64"])
    with words.function(_WORKERS, 3) as (first, stop, control), words.each(stop - first):
        threads.enter_without_dispatch(control, Scalar(llvm.address_of(program), I64))
    with llvm.function(_LOCATE, ["!llvm.ptr"] * 3, "i32") as (_, state, _):
        answer = threads.first_binding(Scalar(llvm.as_address(state), I64))
        words.put(answer, Scalar(llvm.address_of(_WORKERS), I64))
        emit.op("llvm.return", [llvm.constant(0, "i32")])


def define_main() -> None:
    """The code stays loaded for as long as the module's context lives."""
    nothing = ir.TypeAttr.get(ir.FunctionType.get([], []))
    with emit.body(emit.op("util.initializer", regions=1, function_type=nothing), []):
        hal.Device().load_executable()
        emit.op("util.return")
    kind, name = ir.TypeAttr.get(ir.FunctionType.get([], [llvm.word()])), ir.StringAttr.get("main")
    notes = {TENSOR_TYPE: kind, "iree.abi.stub": ir.UnitAttr.get()}
    with emit.body(emit.op("func.func", [], [], 1, sym_name=name, function_type=kind, **notes), []):
        device = hal.Device()
        answer = device.allocate(emit.index(64))
        with device.commands() as commands:
            commands.dispatch(_LOCATE, emit.index(1), 0, [answer])
        emit.op("func.return", [hal.read(answer, 0)])
