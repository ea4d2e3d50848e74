"""From portable Linalg to a ``.vmfb``: the schedule, then ``iree-compile``."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch_mlir import ir

from torchlin.artifact import Artifact
from torchlin.compiler import cache, iree, progress
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.compiler.filling import STAND_IN, filled
from torchlin.compiler.fingerprints import final_key
from torchlin.compiler.gaps import check_whole
from torchlin.compiler.ir_output import write_ir
from torchlin.compiler.options import Options, compile_options
from torchlin.compiler.reflection import describe, name_places_of_checks, signatures_of
from torchlin.compiler.scheduling import Samples, apply_schedule, check_target, planned_for
from torchlin.compiler.seeding import add_seed_function
from torchlin.errors import CompileError, UsageError
from torchlin.interface.signature import Signature
from torchlin.system.memory import give_back
from torchlin.system.targets import KEEP_F64, Target
from torchlin_conversion.iree_faults import guard_for_iree
from torchlin_ir import emit
from torchlin_ir.abi import EXPORT_FUNCTION, PACK_FUNCTION
from torchlin_ir.float_mode import default_float_mode
from torchlin_ir.modules import is_scheduled
from torchlin_ir.names import TENSOR_TYPE
from torchlin_schedule.graph.plan import Weights
from torchlin_schedule.options import ScheduleOptions

#: Bytes of bytecode, from which it pays to give freed memory back before the compiler starts.
_LARGE = 16_000_000
_OWN_FUNCTIONS = EXPORT_FUNCTION, PACK_FUNCTION


def _flags_for(target: Target, signatures: Iterable[Signature]) -> tuple[str, ...]:
    """Metal has no f64. It may compute in f32 instead, unless the caller would see an f64."""
    dtypes = {port.dtype for each in signatures for port in each.inputs + each.outputs}
    if target.architecture == "metal" and dtypes.isdisjoint({"float64", "complex128"}):
        return tuple(flag for flag in target.flags if flag != KEEP_F64)
    return target.flags


def _is_finished(module: ir.Operation) -> bool:
    """Whether the schedule has left nothing for IREE's passes, but to make bytecode."""
    return all(
        op.name in ("hal.executable", "util.global", "util.initializer")
        or TENSOR_TYPE in op.attributes
        or (op.name == "func.func" and op.attributes["sym_name"].value.startswith(_OWN_FUNCTIONS))
        for op in emit.operations(module.regions[0].blocks[0])
    ) and is_scheduled(module)


def _schedule(
    module: ir.Operation, target: Target, options: ScheduleOptions, dump: Dump, samples: Samples
) -> Weights | None:
    """Gives the weights if it has left them out of the module."""
    schedule = planned_for(module, target, options, samples)
    dump.plan(schedule)
    is_hollow = schedule.weights.size > STAND_IN and not dump
    apply_schedule(module, schedule, target, dump, stand_in=STAND_IN * is_hollow)
    return schedule.weights if is_hollow else None


def _compiled(taken: Callable[[], ir.Module], flags: Sequence[str], dump: Dump) -> Artifact:
    progress.stage("iree-compile")
    with iree.workspace() as folder:
        source = folder / "model.mlirbc"
        with source.open("wb") as file:
            write_ir(taken().operation, file, bytecode=True)
        if source.stat().st_size > _LARGE:
            gc.collect()
            give_back()
        return iree.compile_file(source, flags, dump)


@default_float_mode()
def build(
    lowered: Callable[[], ir.Module],
    options: Options,
    dump: Dump = NO_DUMP,
    early_key: Callable[[], str | None] = lambda: None,
    samples: Samples = None,
) -> Artifact:
    """Compiles the module that ``lowered`` gives, and stores the result in the cache.

    It takes a function so that it can be the module's only owner, and free the weights before the
    compiler makes its own copies of them. ``early_key`` is asked once the model has been read for
    the last time.
    """
    module, target, weights = lowered(), options.target, None
    scheduled = is_scheduled(module.operation)
    if scheduled:
        check_target(module.operation, target)
        if options.schedule and options.schedule.quantize:
            raise UsageError("the module is scheduled already: give quantize to that pass")
    dump.stage("linalg", module)
    check_whole(module)
    describe(module, target)
    flags = (*_flags_for(target, signatures_of(module).values()), *options.flags)
    try:
        if not scheduled:
            module.operation.verify()
            add_seed_function(module)
            if options.schedule:
                weights = _schedule(module.operation, target, options.schedule, dump, samples)
            else:
                guard_for_iree(module.operation, inlines_all=True)
            name_places_of_checks(module)
        if not options.flags and _is_finished(module.operation):
            flags += ("--compile-from=hal",)
        key = final_key(module, [flags, target.features])
    except ir.MLIRError as error:
        raise CompileError(f"the module is not valid: {str(error)[:1000]}") from None
    dump.stage("final", module)
    held = [module]
    del module
    artifact = None if dump else cache.find(key)
    if artifact is None:
        cache.store(key, artifact := _compiled(held.pop, flags, dump))
    held.clear()
    if weights is not None:
        artifact = filled(artifact, weights)
    if (early := early_key()) is not None:
        if weights is not None:  # The final key leaves them out.
            cache.store(key := early, artifact)
        cache.link(early, key)
    return artifact


def compile_module(module: ir.Module, target: str = "cpu", **options: Any) -> Artifact:
    """Compiles ``module``, which it changes. It may be a scheduled one. See ``compile_options``."""
    return build(lambda: module, compile_options(target, **options))
