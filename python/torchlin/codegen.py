"""From portable Linalg to a ``.vmfb``: the schedule, then ``iree-compile``."""

from __future__ import annotations

import ctypes
import gc
import inspect
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torch_mlir import ir

from torchlin import branch_repair, cache, settings
from torchlin.artifact import Artifact, reseal
from torchlin.errors import CompileError
from torchlin.fingerprints import final_key
from torchlin.ir_output import write_ir
from torchlin.reflection import describe, signature_of
from torchlin.targets import Target, compiler_program, find_target
from torchlin_conversion.report import printable
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import schedule_cpu

#: Bytes of bytecode. Threads cost a small program more than they save it.
_SMALL = 8_000
_LARGE = 16_000_000
_ERRORS_SHOWN = 3
#: The parts of a diagnostic that say nothing, or quote IR at length.
_NOISE = re.compile(r'^<unknown>:0: |: %\S+ = ".*| for backend #hal\..*')


@dataclass(frozen=True)
class Options:
    """All that decides the result, apart from the model."""

    target: Target
    schedule: bool = True
    winograd: bool = True
    #: More flags for ``iree-compile``.
    flags: tuple[str, ...] = ()


def _complaint(status: int, said: str) -> str:
    """The first errors out of what can be megabytes of diagnostics."""
    lines = [_NOISE.sub("", line).strip() for line in said.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b|Assertion", line, re.IGNORECASE)]
    summary = "iree-compile failed"
    if status < 0:
        summary = f"iree-compile was stopped by signal {-status} ({signal.strsignal(-status)})"
        summary += ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    shown = list(dict.fromkeys(errors or lines[: status > 0]))[:_ERRORS_SHOWN]
    cut = (line if len(line) <= 400 else f"{line[:400]}..." for line in shown)
    hint = "hint: 'torchlin check' narrows this down to an op"
    return "\n  ".join([summary, *map(printable, cut), hint])


def _run_compiler(source: Path, flags: Sequence[str], repair: bool) -> Artifact:
    """In a child process, since some valid programs crash the compiler."""
    product, log = source.with_suffix(".vmfb"), source.with_suffix(".log")
    program = compiler_program()
    command = [program, source.name, "-o", product.name, *flags]
    command.append("--mlir-print-op-on-diagnostic=false")
    # IREE starts its linker through a shell, with no quotes: so it must not see a real path.
    command.append("--iree-llvmcpu-embedded-linker-path=iree-lld")
    search = os.pathsep.join([os.path.dirname(program), *os.get_exec_path()])
    environment = {**os.environ, "PATH": search, "TMPDIR": "."}
    if source.stat().st_size < _SMALL:
        command.append("--mlir-disable-threading")
    seconds = settings.compile_seconds()
    with log.open("w+b") as said:
        try:
            done = subprocess.run(
                command,
                cwd=source.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise CompileError(
                f"iree-compile did not finish in {seconds:g} s: "
                "TORCHLIN_COMPILE_TIMEOUT sets the limit"
            ) from None
        if done.returncode:
            said.seek(0)
            text = said.read(1 << 20).decode(errors="replace")
            raise CompileError(_complaint(done.returncode, text))
    if repair:
        branch_repair.repair_branches(product)
        reseal(product)
    artifact = Artifact.read(product)
    artifact.label = "the model"
    return artifact


def _compile_file(source: Path, flags: Sequence[str], repair: bool) -> Artifact:
    try:
        return _run_compiler(source, flags, repair)
    except CompileError as error:
        if "workgroup distribution verification" not in str(error):
            raise
    # IREE fuses some ops that it then cannot divide among threads. Its own kernels get just one.
    return _run_compiler(source, [*flags, "--iree-llvmcpu-disable-distribution"], repair)


def _give_back_memory() -> None:
    gc.collect()
    if sys.platform == "linux":
        with suppress(AttributeError):  # Only glibc holds on to it, and only glibc has this.
            ctypes.CDLL(None).malloc_trim(0)


def build(lowered: Callable[[], ir.Module], options: Options) -> tuple[str, Artifact]:
    """Compiles the module that ``lowered`` gives, and also returns its key in the cache.

    It takes a function so that it can be the module's only owner, and free the weights before the
    compiler makes its own copies of them.
    """
    module, target = lowered(), options.target
    describe(module, target)
    repair = branch_repair.has_branches(module.operation)
    if options.schedule and target.is_cpu:
        schedule_cpu(module.operation, Machine.with_features(target.features), options.winograd)
    flags = (*target.flags_for(signature_of(module)), *options.flags)
    facts: list[object] = [flags, target.features]
    if repair:  # The one step that comes after the IR.
        facts.append(inspect.getsource(branch_repair))
    try:
        key = final_key(module, facts)
    except ir.MLIRError as error:
        raise CompileError(f"the module is not valid: {str(error)[:1000]}") from None
    if (artifact := cache.find(key)) is not None:
        return key, artifact
    try:
        with tempfile.TemporaryDirectory(prefix="torchlin-") as folder:
            source = Path(folder, "model.mlirbc")
            with source.open("wb") as file:
                write_ir(module.operation, file, bytecode=True)
            del module
            if source.stat().st_size > _LARGE:
                _give_back_memory()
            artifact = _compile_file(source, flags, repair)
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
    """Compiles ``module``, which it changes. With ``schedule=False`` it may be a scheduled one."""
    return build(lambda: module, Options(find_target(target), schedule, winograd, tuple(flags)))[1]
