"""The instructions that the support code needs, on each architecture."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm

#: x86's control word that rounds to nearest, masks exceptions, and keeps subnormals.
_EXACT_MXCSR = 0x1F80
#: x86 does not tell the rate of its clock, which is between about 1 and 4 GHz.
_X86_TICKS_A_MICROSECOND = 2500


def read_clock() -> Scalar:
    """Reads a clock that ticks at a fixed rate: ``rdtsc`` on x86, and ``cntvct_el0`` on Arm."""
    return Scalar(llvm.intrinsic("llvm.readcyclecounter", emit.type_("i64")), I64)


def ticks(machine: Machine, microseconds: int) -> Scalar:
    """Gives about so long a time, in ticks of that clock."""
    if not machine.is_arm:
        return Scalar.of(microseconds * _X86_TICKS_A_MICROSECOND)
    read, register = ir.StringAttr.get("mrs $0, cntfrq_el0"), ir.StringAttr.get("=r")
    hertz = emit.value("llvm.inline_asm", llvm.word(), asm_string=read, constraints=register)
    return (Scalar(hertz, I64) * microseconds) >> 20


def pause(machine: Machine) -> None:
    """Tells the core that this thread spins."""
    if machine.is_arm:
        llvm.intrinsic("llvm.aarch64.hint", None, llvm.constant(1, "i32"))
    else:
        llvm.intrinsic("llvm.x86.sse2.pause", None)


@contextmanager
def keeping_subnormals(machine: Machine) -> Iterator[None]:
    """Sets IEEE's default mode for floats. A host may have set the thread to flush subnormals."""
    if machine.is_arm:
        before = llvm.intrinsic("llvm.aarch64.get.fpcr", llvm.word())
        llvm.intrinsic("llvm.aarch64.set.fpcr", None, llvm.constant(0))
        yield
        llvm.intrinsic("llvm.aarch64.set.fpcr", None, before)
    else:
        before, exact = llvm.stack(4), llvm.stack(4)
        llvm.intrinsic("llvm.x86.sse.stmxcsr", None, before)
        llvm.store(exact, llvm.constant(_EXACT_MXCSR, "i32"), 4)
        llvm.intrinsic("llvm.x86.sse.ldmxcsr", None, exact)
        yield
        llvm.intrinsic("llvm.x86.sse.ldmxcsr", None, before)
