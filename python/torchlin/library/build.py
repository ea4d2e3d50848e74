"""From portable Linalg to a shared library and its header: the schedule, the host, the linker."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from torch_mlir import ir

from torchlin.compiler import iree, progress
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.compiler.gaps import check_whole
from torchlin.compiler.objects import Objects, objects_for
from torchlin.compiler.options import Options
from torchlin.compiler.scheduling import Samples, planned_for
from torchlin.errors import CompileError, UsageError
from torchlin.library import SUFFIX, header
from torchlin.library.calls import define_calls
from torchlin.library.codes import define_codes
from torchlin.library.contents import Code, Contents, checked_signature
from torchlin.library.features import check_detectable
from torchlin.library.models import define_models
from torchlin.library.sessions import define_sessions
from torchlin.library.symbols import with_suffix
from torchlin.library.tensors import define_tensors
from torchlin.library.unit import Unit, exported
from torchlin.system.files import atomic_write
from torchlin.system.targets import Target, target_with
from torchlin_ir import emit
from torchlin_ir.float_mode import default_float_mode
from torchlin_schedule.emitting.executables import Units
from torchlin_schedule.graph.plan import Weights
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import Schedule

_LINKING = "-shared --hash-style=both -z now -z relro -z noexecstack --gc-sections --strip-all"
#: The block comes last, so that code reaches all other data however large it is.
_SCRIPT = "SECTIONS { .weights : ALIGN(4096) { KEEP(block(.data)) } } INSERT AFTER .bss;\n"
_LIBC = "libc.so.6"


def _check_options(options: Options) -> None:
    target = options.target
    if not target.is_cpu:
        raise UsageError(f"a library holds code for a CPU, and not for {target.name}")
    if options.schedule is None:
        raise UsageError("a library holds the kernels of the CPU schedule, but it is turned off")
    for each in target, *target.better:
        check_detectable(each)


def _add_host(objects: Objects, machine: Machine, contents: Contents) -> None:
    def fill() -> None:
        unit = Unit()
        define_tensors(unit, contents)
        define_codes(unit, contents)
        define_models(unit, contents)
        define_calls(unit, contents)
        define_sessions(unit, contents)

    objects.expect(1)
    Units(machine, objects).host([*map(exported, header.FUNCTIONS)], fill)


def _code_of(target: Target, number: int, schedule: Schedule, objects: Objects) -> Code:
    programs = Units(schedule.machine, objects).programs(schedule.functions, schedule.weights)
    return Code.of(target, f"_for_{number}", schedule, programs)


def _renamed(objects: Objects, code: Code) -> list[Path]:
    files = objects.finished()
    for file in files:
        file.write_bytes(with_suffix(file.read_bytes(), code.suffix))
    return files


def _write_block(path: Path, weights: Weights, contents: Contents) -> None:
    with path.open("wb") as file:
        file.writelines(piece.data for piece in weights.pieces())
        file.writelines(data for _, data in contents.buffers.values())


def _link(product: Path, objects: Sequence[Path], name: str, prefix: str, dump: Dump) -> None:
    """Links against a stand-in for libc that has only its name, so that any target needs none."""
    folder, files = product.parent, list(map(str, objects))
    names = {f"{prefix}_{function}": exported(function) for function in header.FUNCTIONS}
    (folder / "exports").write_text(f"{{ global: {'; '.join(names)}; local: *; }};\n")
    (folder / "script").write_text(_SCRIPT)
    iree.run_linker(
        folder / _LIBC, ["-shared", f"--soname={_LIBC}", "--just-symbols", files[-1]], dump
    )
    flags = [*_LINKING.split(), f"--soname={name}", "--version-script=exports", "--script=script"]
    flags += [f"--defsym={new}={old}" for new, old in names.items()]
    iree.run_linker(product, [*flags, *files, _LIBC, "--format=binary", "block"], dump)


@default_float_mode()
@emit.in_bulk()
def write_library(
    lowered: Callable[[], ir.Module],
    path: Path,
    options: Options,
    dump: Dump = NO_DUMP,
    samples: Samples = None,
) -> Path:
    """Compiles the module that ``lowered`` gives to ``path``. Gives the path of its header."""
    _check_options(options)
    assert options.schedule is not None
    header_path = path.with_name(SUFFIX.sub(".h", path.name))
    prefix, target = header.prefix_of(header_path), options.target
    header.check_replaceable(header_path)
    module = lowered()
    dump.stage("linalg", module)
    check_whole(module)
    signature = checked_signature(module)
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise CompileError(f"the module is not valid: {str(error)[:1000]}") from None
    dump.plan(schedule := planned_for(module.operation, target, options.schedule, samples))
    targets, schedules = (target, *target.better), (schedule, *schedule.better)
    # The host runs before anything has asked the CPU, so it has only what every CPU has.
    baseline = target_with(["neon"] * schedule.machine.is_arm)
    with ExitStack() as stack:
        *kernels, host = (
            stack.enter_context(objects_for(each, dump if each is target else NO_DUMP))
            for each in (*targets, baseline)
        )
        with emit.stage(module.context):
            codes = [*map(_code_of, targets, itertools.count(), schedules, kernels)]
            contents = Contents.of(module, signature, schedule, codes)
            _add_host(host, schedule.machine, contents)
        objects = [*itertools.chain(*map(_renamed, kernels, codes)), *host.finished()]
        progress.stage("linking")
        product = objects[-1].with_name("library.so")
        _write_block(product.with_name("block"), schedule.weights, contents)
        _link(product, objects, path.name, prefix, dump)
        with atomic_write(header_path) as text, atomic_write(path) as file:
            text.write(header.header_text(prefix, contents).encode())
            text.flush()
            with product.open("rb") as linked:
                shutil.copyfileobj(linked, file)
    return header_path
