"""Runs ``iree-compile``."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from torchlin.artifact import Artifact
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.errors import CompileError
from torchlin.system import settings
from torchlin.system.targets import compiler_program
from torchlin_conversion.report import printable

#: Bytes of bytecode. Threads cost a small program more than they save it.
_SMALL = 8_000
_ERRORS_SHOWN = 3
#: The parts of a diagnostic that say nothing, or quote IR at length.
_NOISE = re.compile(r'^<unknown>:0: |: %\S+ = ".*| for backend #hal\..*')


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


def _run_compiler(source: Path, flags: Sequence[str], dump: Dump) -> Artifact:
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
    dump.command(program, command[4:])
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
            dump.log(text := said.read(1 << 20))
            raise CompileError(_complaint(done.returncode, text.decode(errors="replace")))
    artifact = Artifact.read(product)
    artifact.label = "the model"
    return artifact


def _try_twice(source: Path, flags: Sequence[str], dump: Dump) -> Artifact:
    try:
        return _run_compiler(source, flags, dump)
    except CompileError as error:
        if "workgroup distribution verification" not in str(error):
            raise
    # IREE fuses some ops that it then cannot divide among threads. Its own kernels get just one.
    return _run_compiler(source, [*flags, "--iree-llvmcpu-disable-distribution"], dump)


def compile_file(source: Path, flags: Sequence[str], dump: Dump = NO_DUMP) -> Artifact:
    try:
        return _try_twice(source, flags, dump)
    except CompileError as error:
        raise CompileError(f"{error}\n  {dump.hint}") from None
