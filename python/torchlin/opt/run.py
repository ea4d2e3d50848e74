"""Reads the input, runs the passes on each of its parts, and writes the results."""

from __future__ import annotations

import argparse
import codecs
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from torch_mlir import _mlir_libs, ir

from torchlin.compiler.ir_output import open_output, write_ir
from torchlin.errors import ModelError, UsageError
from torchlin.frontends.mlir import new_context
from torchlin.opt.arguments import parse_arguments
from torchlin.opt.diagnostics import Diagnostic, mismatches
from torchlin.opt.reproducers import without_pipeline
from torchlin.opt.roundtrip import verify_roundtrip
from torchlin.opt.watching import Watcher, print_ir
from torchlin.passes.steps import listing, pipeline_of, steps_of
from torchlin.system.plugins import load_patterns, load_plugins
from torchlin_conversion.report import LoweringError, printable
from torchlin_ir import extensions
from torchlin_ir.errors import TorchlinError
from torchlin_ir.float_mode import default_float_mode

_BYTECODE = b"ML\xefR"


class _Failed(Exception):
    """The errors have been reported, and no output file is to be written."""


def _chunks(source: bytes, marker: str | None) -> Iterator[bytes]:
    """The parts of a file, each after enough empty lines to keep its line numbers."""
    if marker is None or source.startswith(_BYTECODE):
        yield source
        return
    lines = 0
    for chunk in source.split(marker.encode()):
        yield b"\n" * lines + chunk.lstrip(b"-")
        lines += chunk.count(b"\n")


class _Run:
    def __init__(self, options: argparse.Namespace, flags: Sequence[tuple[str, str]]) -> None:
        self.options = options
        self.name = "<stdin>" if options.file == "-" else options.file
        self.steps = steps_of(flags, options.pass_pipeline)
        self.raw = self._read()
        self.source = self.raw.removeprefix(codecs.BOM_UTF8)
        if options.run_reproducer:
            self.source, pipeline = without_pipeline(self.source)
            self.steps = [*steps_of([], pipeline), *self.steps]
        self.context: ir.Context | None = None
        self.watcher = Watcher(options, self.steps)

    def _read(self) -> bytes:
        try:
            is_piped = self.options.file == "-"
            return sys.stdin.buffer.read() if is_piped else Path(self.name).read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read '{self.name}': {error.strerror}") from None

    def all(self, output: BinaryIO) -> bool:
        options = self.options
        if options.dump_pass_pipeline:
            title = f"Pass Manager with {len(self.steps)} passes:"
            print(title, pipeline_of(self.steps), sep="\n", file=sys.stderr)
        # Only a parser that opens the file itself puts its name into the locations.
        by_name = options.file != "-" and Path(self.name).is_file() and self.name.isprintable()
        passed = True
        for number, chunk in enumerate(_chunks(self.source, options.split_input_file)):
            if number and not options.emit_bytecode:
                output.write(f"{options.split_input_file}\n".encode())
            said = self._chunk(None if by_name and chunk == self.raw else chunk, output)
            if options.verify_diagnostics:
                text = chunk.decode(errors="replace")
                said = mismatches(text, said, options.verify_diagnostics == "all")
            for diagnostic in said:
                print(diagnostic.render(self.name), file=sys.stderr)
            passed = passed and not any(d.severity == "error" for d in said)
        if options.mlir_timing:
            self.watcher.print_timing()
        if options.mlir_pass_statistics:
            self.watcher.print_statistics()
        return passed

    def _transform(self, module: ir.Operation) -> None:
        if self.options.verify_roundtrip:
            verify_roundtrip(module)
        try:
            self.watcher.run_all(self.steps, module)
        except Exception:
            if path := self.options.mlir_pass_pipeline_crash_reproducer:
                print(f"note: --run-reproducer repeats this failure on {path}", file=sys.stderr)
            raise
        if self.options.verify_roundtrip and self.steps:
            verify_roundtrip(module)

    @default_float_mode()
    def _chunk(self, source: bytes | None, output: BinaryIO) -> list[Diagnostic]:
        """Runs the passes on ``source``, or if that is None on the file."""
        said: list[Diagnostic] = []

        def record(diagnostic: ir.Diagnostic) -> bool:
            said.extend(Diagnostic.with_notes(diagnostic))
            return True

        # A new context takes longer than most parts do, but the names of resources are its own.
        if self.context is None or source is None or b"dense_resource" in source:
            self.context = new_context()
        with self.context as context, ir.Location.unknown():
            context.allow_unregistered_dialects = self.options.allow_unregistered_dialect
            handler = context.attach_diagnostic_handler(record)
            try:
                module = (
                    ir.Module.parseFile(self.name) if source is None else ir.Module.parse(source)
                )
                self._transform(module.operation)
                if self.options.emit_bytecode:
                    write_ir(module.operation, output, bytecode=True)
                else:
                    print_ir(module.operation, output, self.options)
            except ir.MLIRError as error:
                said += [d for each in error.error_diagnostics for d in Diagnostic.with_notes(each)]
                if not any(d.severity == "error" for d in said):
                    said.append(Diagnostic("error", error.message))
            except LoweringError as error:
                if not any(d.severity == "error" for d in said):  # A limit ended the conversion.
                    said += [Diagnostic("error", x.message, x.place) for x in error.refused]
                hints = {item.hint: None for item in error.refused if item.hint}
                if not self.options.verify_diagnostics:
                    said += [Diagnostic("hint", hint) for hint in hints]
            finally:
                handler.detach()
        return said


def _upstream_says(flag: str) -> str:
    """The bindings can tell neither LLVM's version nor what is registered."""
    program = Path(_mlir_libs.__file__).with_name("torch-mlir-opt")
    return subprocess.run([program, flag], capture_output=True, text=True, check=True).stdout


def _version() -> str:
    from importlib.metadata import version

    ours = f"torchlin-opt {version('torchlin')}\ntorch-mlir {version('torch-mlir')}\n"
    plugins = "".join(f"plug-in {title}\n" for title in load_plugins())
    return ours + plugins + _upstream_says("--version")


def _dialects() -> str:
    """Tries the names that upstream's tool gives, and those that the bindings have classes for."""
    context = new_context()
    names = set(re.findall(r"\w+", _upstream_says("--show-dialects").partition(":")[2]))
    files = Path(_mlir_libs.__file__).parents[1].glob("dialects/_*_ops_gen.py")
    names.update(file.name[1:].removesuffix("_ops_gen.py") for file in files)
    for name in names:
        with suppress(ValueError):
            context.get_dialect_descriptor(name)  # It loads the dialect, if there is one.
    known = sorted(filter(context.is_dialect_loaded, {*names, *extensions.DIALECTS}))
    return f"Available Dialects: {','.join(known)}\n"


def _answer(options: argparse.Namespace) -> str | None:
    """The text for an option that only asks something."""
    if options.version:
        return _version()
    if options.list_passes:
        return listing(_upstream_says("--list-passes"))
    return _dialects() if options.show_dialects else None


def run_command(words: Sequence[str], alone: bool = False) -> int:
    """``alone`` says that nothing else in the process uses MLIR."""
    try:
        options, flags = parse_arguments(words)
        plugins = load_plugins()
        for path in options.load_patterns:
            load_patterns(path)
        if (answer := _answer(options)) is not None:
            print(answer, end="", flush=True)
            return 0
        if alone and not options.load_patterns and not plugins:
            # The bindings would import a class for every op of each dialect. Only users need them.
            _mlir_libs._mlir.globals.dialect_search_modules = []
        if (
            options.mlir_pass_pipeline_local_reproducer
            and not options.mlir_pass_pipeline_crash_reproducer
        ):
            raise UsageError("a local reproducer needs --mlir-pass-pipeline-crash-reproducer=FILE")
        run = _Run(options, flags)
        with open_output(options.output) as output:
            if not run.all(output):
                raise _Failed
    except (_Failed, BrokenPipeError):
        return 1
    except TorchlinError as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except Exception as error:
        if not extensions.is_from_users_code(error):
            raise
        print(extensions.users_traceback(error), file=sys.stderr)
        return 1
    return 0
