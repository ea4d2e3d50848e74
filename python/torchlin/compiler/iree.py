"""Runs ``iree-compile``, and the programs that come with it."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torchlin.artifact import Artifact
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.errors import CompileError
from torchlin.system import settings
from torchlin.system.installation import iree_program
from torchlin.system.targets import compiler_program
from torchlin_conversion.report import printable

#: Bytes of bytecode. Threads cost a small program more than they save it.
_SMALL = 8_000
_ERRORS_SHOWN = 3
#: What the loader of IREE's runtime needs: a library with no dependencies, and the old hash table.
_LINKING = (
    "-static -shared --no-undefined --hash-style=sysv -z now -z relro --gc-sections --strip-all"
)
_SERIALIZE = "--pass-pipeline=builtin.module(hal.executable(iree-hal-serialize-all-executables))"
#: LLVM's passes that gain nothing in the schedule's kernels, and take a third of its time.
_IDLE_PASSES = (
    "instcombine,aggressive-instcombine,gvn,indvars,ipsccp,called-value-propagation,sccp,bdce,dse,"
    "constraint-elimination,correlated-propagation,jump-threading,reassociate,memcpyopt,sroa,"
    "vector-combine,mldst-motion,float2int,tailcallelim,speculative-execution,function-attrs,"
    "libcalls-shrinkwrap,alignment-from-assumptions,infer-alignment,div-rem-pairs,loop-deletion,"
    "loop-idiom,loop-vectorize,loop-load-elim,loop-distribute,loop-instsimplify,loop-simplifycfg"
)
_QUIET = "--mlir-print-op-on-diagnostic=false"
#: The parts of a diagnostic that say nothing, or quote IR at length.
_NOISE = re.compile(r'^<unknown>:0: |: %\S+ = ".*| for backend #hal\..*')


def _complaint(status: int, said: str) -> str:
    """Picks the first errors out of what can be megabytes of diagnostics."""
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


@contextmanager
def workspace() -> Iterator[Path]:
    """Makes a folder for the files that IREE's programs read and write."""
    try:
        with tempfile.TemporaryDirectory(prefix="torchlin-") as folder:
            yield Path(folder)
    except OSError as error:
        raise CompileError(f"cannot run iree-compile in a temporary folder: {error}") from None


def _run(command: Sequence[str], source: Path, dump: Dump) -> None:
    """Runs a command in a child process, since some valid programs crash the compiler."""
    search = os.pathsep.join([os.path.dirname(command[0]), *os.get_exec_path()])
    environment = {**os.environ, "PATH": search, "TMPDIR": "."}
    seconds = settings.compile_seconds()
    with source.with_suffix(".log").open("w+b") as said:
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


def _run_tool(name: str, arguments: Sequence[str], file: Path, dump: Dump) -> None:
    try:
        _run([iree_program(name) or name, *arguments], file, dump)
    except CompileError as error:
        raise CompileError(f"{error}\n  {dump.hint}") from None


def generate_code(source: Path, is_hasty: bool, dump: Dump) -> None:
    """Runs ``iree-opt`` for the object file that it writes beside ``source``."""
    flags = [_SERIALIZE, "--mlir-disable-threading", "--verify-each=false", _QUIET]
    flags += [f"--opt-disable={_IDLE_PASSES}", "--opt-bisect-verbose=false"]
    flags += ["--regalloc=fast"] * is_hasty
    _run_tool("iree-opt", [source.name, "-o", os.devnull, *flags], source, dump)


def run_linker(product: Path, arguments: Sequence[str], dump: Dump) -> None:
    """Runs LLD in the folder of ``product``."""
    flags = ["-flavor", "gnu", "-nostdlib", "--build-id=none", "--threads=1", "-o", product.name]
    _run_tool("iree-lld", [*flags, *arguments], product, dump)


def link(product: Path, objects: Sequence[str], query: str, dump: Dump) -> None:
    """Links the files beside ``product``. ``query`` is the function that lists the entry points."""
    entry = f"--defsym=iree_hal_executable_library_query={query}"
    run_linker(product, [*_LINKING.split(), entry, *objects], dump)


def _run_compiler(source: Path, flags: Sequence[str], dump: Dump) -> Artifact:
    product = source.with_suffix(".vmfb")
    # IREE starts its linker through a shell, with no quotes: so it must not see a real path.
    flags = [*flags, _QUIET, "--iree-llvmcpu-embedded-linker-path=iree-lld"]
    if source.stat().st_size < _SMALL:
        flags.append("--mlir-disable-threading")
    dump.command(compiler_program(), flags)
    _run([compiler_program(), source.name, "-o", product.name, *flags], source, dump)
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
