"""Machines and sizes for the tests of the schedule's kernels."""

import io
from unittest import mock

import torch
from hypothesis import strategies as st
from torch.export import Dim
from torch_mlir import ir

import torchlin
from support import emulated, with_torch
from support.host import HOST
from support.with_torch import Function
from torchlin.api import compile_lowered
from torchlin.compiler.build import compile_module
from torchlin.compiler.scheduling import apply_schedule, planned
from torchlin.runtime import CompiledModel
from torchlin.system.archives import Archive, write_archive
from torchlin.system.targets import find_target
from torchlin_ir import constants, emit
from torchlin_ir.dtypes import stored_as
from torchlin_ir.modules import parameter
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import ScheduleOptions
from torchlin_schedule.planning.composites import COMPOSITES

# Code for narrower vectors and fewer registers also runs on a CPU with more.
MACHINES = [HOST, Machine(4, 32, ("neon",) if HOST.is_arm else ())]
if HOST.has("avx2"):
    MACHINES.append(Machine.with_features(["avx2"]))
machines = st.sampled_from(MACHINES)
#: With these constants of ``tuning`` at 0, every product that may take 16 bits does.
ROUNDING_COSTS = "ROUNDING_COST", "ROW_COST", "SCALING_COST", "PACKING_COST", "NARROWING_COST"


def options_of(gemm=None, **options):
    return ScheduleOptions(gemm=tuple((gemm or {}).items()), **options)


def plan_of(model, machine=None, args=(), **options):
    module = torchlin.lower(model, args, guards=False)
    return planned(module.operation, machine or HOST, options_of(**options))


def scheduled(proto, machine=None, winograd=True, threads=2, **options):
    """The model compiled with the tiles of ``machine``, and the kind of each of its steps."""
    module = torchlin.lower(proto, guards=False)
    return _with_kinds(module, machine, options_of(winograd=winograd, **options), threads)


def scheduled_function(fn, args, machine=None, dynamic=None):
    """The same for a function of PyTorch's tensors. ``dynamic`` lists some axes of each."""
    shapes = dynamic and (tuple(dict.fromkeys(axes, Dim.AUTO) for axes in dynamic),)
    module = torchlin.lower(Function(fn), args, dynamic_shapes=shapes, guards=False)
    return _with_kinds(module, machine, options_of(), 2)


def _with_kinds(module, machine, chosen, threads):
    schedule = planned(module.operation, machine or HOST, chosen)
    kinds = [step.kind for step in schedule.steps]
    return compiled_for(machine, module, schedule, threads), kinds


def compiled_for(machine, module, schedule, threads=2):
    target = emulated.target_of(machine)
    apply_schedule(module.operation, schedule, find_target(target))
    compiled = compile_lowered(module, target=target, threads=threads)
    return compiled if target == "cpu" else emulated.Model(compiled, target, threads)


def archive_constants(module):
    """Moves the tensors of a lowered module into an archive, and gives them by name."""
    weights = {}
    for op in list(emit.walk(module.operation)):
        if op.name != "arith.constant" or not isinstance(op.result.type, ir.RankedTensorType):
            continue
        kind = op.result.type
        if str(kind.element_type) in ("i1", "index") or not kind.rank or 0 in kind.shape:
            continue
        array = constants.to_array(op.attributes["value"], stored_as(str(kind.element_type)))
        if constants.is_splat(array):
            continue
        weights[name := f"weight{len(weights)}"] = array
        with emit.stage(module.context), ir.InsertionPoint.at_block_begin(module.body):
            texts = {"sym_name": name, "sym_visibility": "private"}
            notes = {key: ir.StringAttr.get(text) for key, text in texts.items()}
            value = parameter(name, kind)
            emit.op("ml_program.global", type=ir.TypeAttr.get(kind), value=value, **notes)
            with ir.InsertionPoint(op):
                symbol = {"global": ir.FlatSymbolRefAttr.get(name)}
                loaded = emit.value("ml_program.global_load_const", kind, **symbol)
        op.result.replace_all_uses_with(loaded)
        op.erase()
    return weights


def packing_at_load(module, samples, machine=None, **options):
    """Compiles a module that has an archive. Gives what opens it with weights, and the steps."""
    target = emulated.target_of(machine)
    schedule = planned(module.operation, machine or HOST, options_of(**options), samples)
    apply_schedule(module.operation, schedule, find_target(target))
    artifact = compile_module(module, target)

    def opened(weights):
        write_archive(file := io.BytesIO(), weights)
        own = artifact.select(artifact.function)
        own.attach(Archive.from_bytes(file.getvalue()))
        compiled = CompiledModel(own, threads=2)
        return compiled if target == "cpu" else emulated.Model(compiled, target)

    return opened, schedule.steps


def dynamic(name, array, axes, wanted):
    sizes = [f"{name}{n}" if wanted and n in axes else s for n, s in enumerate(array.shape)]
    return {name: sizes}


@st.composite
def windows(draw, most_taps=4):
    """Attributes of a Conv or a pooling, and spatial sizes that they fit."""
    rank = draw(st.sampled_from([2, 1, 3]))

    def each(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    kernel, dilations = [most_taps + 1 - n for n in each(1, most_taps)], each(1, 2)
    pads = [draw(st.integers(0, taps - 1)) for taps in kernel * 2]
    extra = each(0, [40, 18, 5][rank - 1])
    sizes = [(k - 1) * d + 1 + n for k, d, n in zip(kernel, dilations, extra, strict=True)]
    return {
        "kernel_shape": kernel,
        "dilations": dilations,
        "strides": each(1, 3),
        "pads": pads,
    }, sizes


def by_portable_bodies(proto, machine=None, args=None, dynamic=None):
    """The model compiled as if no composite had a kernel. With ``args``, it is a function."""
    with mock.patch.dict(COMPOSITES, clear=True):
        if args is not None:
            return scheduled_function(proto, args, machine, dynamic)[0]
        return scheduled(proto, machine)[0]


def check_composite(kind, fn, args, machine=None, is_dynamic=False, **tolerance):
    """``fn`` gives eager's results with the kernel ``kind``, and with the portable bodies."""
    free = [{n: torch.export.Dim.AUTO for n, size in enumerate(x.shape) if size > 1} for x in args]
    shapes = (tuple(free),) if is_dynamic else None
    program = torch.export.export(with_torch.Function(fn), tuple(args), dynamic_shapes=shapes)
    compiled, kinds = scheduled(program, machine)
    assert kind in kinds
    for each in compiled, by_portable_bodies(program, machine):
        with_torch.assert_same(each(*args), fn(*args), **tolerance)
    return compiled
