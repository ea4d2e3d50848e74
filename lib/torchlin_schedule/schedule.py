"""The schedule's entry points: planning, which changes no result, and emitting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.constants import Array
from torchlin_ir.maths.expansion import expand_math
from torchlin_ir.modules import is_public
from torchlin_schedule.emitting.executables import Library, TargetCode, emit_module
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.plan import Function, Plan, Port, Step, Weights, called
from torchlin_schedule.kernels.gemm.config import check_forced
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import DEFAULTS, ScheduleOptions
from torchlin_schedule.passes.chains import join_chains
from torchlin_schedule.passes.dead import remove_dead_items
from torchlin_schedule.passes.in_place import overwrite_residuals
from torchlin_schedule.passes.jobs import choose_kernels
from torchlin_schedule.passes.memory import place_memory
from torchlin_schedule.passes.rounding import fuse_roundings
from torchlin_schedule.passes.signs import store_bytes_as_read
from torchlin_schedule.passes.tied import share_tables
from torchlin_schedule.passes.weights import place_weights
from torchlin_schedule.planning.function import plan_function
from torchlin_schedule.planning.loading.archive import ArchivedWeights
from torchlin_schedule.printing import described
from torchlin_schedule.reading.portable import restore
from torchlin_schedule.reading.rows import keep_only_needed_rows

#: Kernels compute these on half types in f32, which gives the same bits.
_ARITHMETIC = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma")


@dataclass(frozen=True)
class Schedule:
    """The plans of a module's public functions, and then that of its load if it has one.

    ``str`` gives a line a step.
    """

    machine: Machine
    functions: list[Function]
    weights: Weights
    #: The plans of the same functions for better CPUs, from the least to the best.
    better: tuple[Schedule, ...] = ()

    @property
    def steps(self) -> list[Step]:
        return [step for function in called(self.functions) for step in function.steps]

    def before(self, other: Schedule) -> Schedule:
        """Takes ``other`` and its better ones as its own. All then share one block of weights."""
        better = other, *other.better
        weights = place_weights([f for each in (*better[::-1], self) for f in each.functions])
        better = tuple(replace(each, weights=weights, better=()) for each in better)
        return replace(self, weights=weights, better=better)

    def __str__(self) -> str:
        return described(self.functions, self.weights)


def _top_level(module: ir.Operation) -> dict[str, ir.Operation]:
    ops = emit.operations(module.regions[0].blocks[0])
    return {op.attributes["sym_name"].value: op for op in ops if "sym_name" in op.attributes}


def _add_clock(function: Function, old: ir.Operation) -> None:
    """Gives a function a last result, for the ticks and the flops of each step."""
    count = 2 * len(function.steps)
    function.clock = Buffer("i64", count)
    function.outputs.append(Port(function.clock, (count,), is_early=True))
    kind = old.attributes["function_type"].value
    results = [*kind.results, ir.RankedTensorType.get([count], emit.type_("i64"))]
    old.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(kind.inputs, results))
    for name in "res_attrs", "torchlin.interface":
        if name in old.attributes:
            del old.attributes[name]


def plan_cpu(
    module: ir.Operation,
    machine: Machine,
    options: ScheduleOptions = DEFAULTS,
    samples: Mapping[str, Array] | None = None,
) -> Schedule:
    """Plans a module. It stays Linalg with the same values, though some forms are rewritten.

    ``samples`` has values for the weights that are in an archive, which guide some choices.
    Raises ``Unsupported`` if it holds something that no kernel does.
    """
    check_forced(dict(options.gemm))
    expand_math(module, widened=_ARITHMETIC)
    symbols = _top_level(module)
    archive = ArchivedWeights(module, Plan(machine, options), samples or {})
    constants = dict(archive.constants)
    bodies = [op for op in symbols.values() if op.name == "func.func" and len(op.regions[0].blocks)]
    with emit.stage(module.context):
        for function in bodies:
            restore(function)
            keep_only_needed_rows(function)
        functions = [
            plan_function(function, Plan(machine, options), symbols, constants)
            for function in filter(is_public, bodies)
        ]
    share_tables(functions, choose_kernels(functions, machine, options, archive.defer).matrices)
    for function in functions:
        remove_dead_items(function)
        store_bytes_as_read(function)
        fuse_roundings(function)
        join_chains(function, machine)
        overwrite_residuals(function)
        place_memory(function)
    if (packing := archive.pack_function(functions)) is not None:
        functions.append(packing)
        remove_dead_items(packing)
        place_memory(packing)
    return Schedule(machine, functions, place_weights(functions))


def emit_schedule(
    module: ir.Operation,
    schedule: Schedule,
    library: Library,
    timed: bool = False,
    stand_in: int = 0,
    better: Sequence[Library] = (),
) -> None:
    """Replaces the planned functions of ``module``.

    If ``timed``, each gets a last result with the clock's ticks and the flops of each step.
    With ``stand_in``, that many zero bytes hold the place of the weights, for the caller to fill.
    ``better`` has a library for each of the schedule's better ones.
    """
    if not schedule.functions:
        return
    module.context.allow_unregistered_dialects = True
    with emit.stage(module.context):
        symbols = _top_level(module)
        if timed:
            for function in called(schedule.functions):
                _add_clock(function, symbols[function.name])
        each = zip((schedule, *schedule.better), (library, *better), strict=True)
        codes = [TargetCode(plans.machine, plans.functions, objects) for plans, objects in each]
        emit_module(module, codes, schedule.weights, stand_in)
        state = {name for function in schedule.functions for name in function.state}
        planned = {function.name for function in schedule.functions}
        for name, op in symbols.items():
            if name not in planned | state and not is_public(op):
                op.erase()
