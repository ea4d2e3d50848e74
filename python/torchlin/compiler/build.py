"""From portable Linalg to a ``.vmfb``: the schedule, then ``iree-compile``."""

from __future__ import annotations

import ctypes
import gc
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torch_mlir import ir

from torchlin.artifact import Artifact
from torchlin.compiler import cache, iree
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.compiler.fingerprints import final_key
from torchlin.compiler.gaps import check_whole
from torchlin.compiler.ir_output import write_ir
from torchlin.compiler.reflection import describe, signatures_of
from torchlin.compiler.seeding import add_seed_function
from torchlin.errors import CompileError
from torchlin.interface.signature import Signature
from torchlin.system.targets import KEEP_F64, Target, find_target
from torchlin_conversion.iree_faults import GUARDS, ROUNDING_GUARDS, guard_for_iree
from torchlin_ir.modules import is_scheduled
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import schedule_cpu

#: Bytes of bytecode, from which it pays to give freed memory back before the compiler starts.
_LARGE = 16_000_000


@dataclass(frozen=True)
class Options:
    """All that decides the result, apart from the model."""

    target: Target
    schedule: bool = True
    winograd: bool = True
    #: More flags for ``iree-compile``.
    flags: tuple[str, ...] = ()


def _flags_for(target: Target, signatures: Iterable[Signature]) -> tuple[str, ...]:
    """Metal has no f64. It may compute in f32 instead, unless the caller would see an f64."""
    dtypes = {port.dtype for each in signatures for port in each.inputs + each.outputs}
    if target.architecture == "metal" and dtypes.isdisjoint({"float64", "complex128"}):
        return tuple(flag for flag in target.flags if flag != KEEP_F64)
    return target.flags


def _give_back_memory() -> None:
    gc.collect()
    if sys.platform == "linux":
        with suppress(AttributeError):  # Only glibc holds on to it, and only glibc has this.
            ctypes.CDLL(None).malloc_trim(0)


def build(
    lowered: Callable[[], ir.Module], options: Options, dump: Dump = NO_DUMP
) -> tuple[str, Artifact]:
    """Compiles the module that ``lowered`` gives, and also returns its key in the cache.

    It takes a function so that it can be the module's only owner, and free the weights before the
    compiler makes its own copies of them.
    """
    module, target = lowered(), options.target
    scheduled = is_scheduled(module.operation)
    if scheduled and not target.is_cpu:
        raise CompileError(f"the module is scheduled for a CPU, and not for {target.name}")
    dump.stage("linalg", module)
    check_whole(module)
    describe(module, target)
    if not scheduled:
        add_seed_function(module)
        guard_for_iree(module.operation, set(GUARDS) - set(ROUNDING_GUARDS))
    if options.schedule and target.is_cpu and not scheduled:
        machine = Machine.with_features(target.features)
        dump.plan(schedule_cpu(module.operation, machine, options.winograd))
    if not scheduled:
        guard_for_iree(module.operation)
    flags = (*_flags_for(target, signatures_of(module).values()), *options.flags)
    facts: list[object] = [flags, target.features]
    try:
        key = final_key(module, facts)
    except ir.MLIRError as error:
        raise CompileError(f"the module is not valid: {str(error)[:1000]}") from None
    dump.stage("final", module)
    if not dump and (artifact := cache.find(key)) is not None:
        return key, artifact
    try:
        with tempfile.TemporaryDirectory(prefix="torchlin-") as folder:
            source = Path(folder, "model.mlirbc")
            with source.open("wb") as file:
                write_ir(module.operation, file, bytecode=True)
            del module
            if source.stat().st_size > _LARGE:
                _give_back_memory()
            artifact = iree.compile_file(source, flags, dump)
    except OSError as error:
        raise CompileError(f"cannot run iree-compile in a temporary folder: {error}") from None
    cache.store(key, artifact)
    return key, artifact


def compile_module(
    module: ir.Module,
    target: str = "cpu",
    schedule: bool = True,
    winograd: bool = True,
    flags: Sequence[str] = (),
) -> Artifact:
    """Compiles ``module``, which it changes. It may be a scheduled one."""
    return build(lambda: module, Options(find_target(target), schedule, winograd, tuple(flags)))[1]
