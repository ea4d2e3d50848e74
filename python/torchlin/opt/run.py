"""Reads the input, runs the passes on each of its parts, and writes the results."""

from __future__ import annotations

import argparse
import codecs
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from torch_mlir import _mlir_libs, ir

from torchlin.compiler.ir_output import open_output, write_ir
from torchlin.errors import ModelError, UsageError
from torchlin.frontends.mlir import new_context
from torchlin.opt.arguments import parse_arguments
from torchlin.opt.diagnostics import Diagnostic, mismatches
from torchlin.opt.watching import Watcher, print_ir
from torchlin.passes.steps import Step, listing, steps_of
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
    def __init__(self, options: argparse.Namespace, steps: Sequence[Step]) -> None:
        self.options = options
        self.steps = steps
        self.name = "<stdin>" if options.file == "-" else options.file
        self.context: ir.Context | None = None
        self.watcher = Watcher(options, steps)

    def all(self, output: BinaryIO) -> bool:
        options = self.options
        try:
            raw = sys.stdin.buffer.read() if options.file == "-" else Path(self.name).read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read '{self.name}': {error.strerror}") from None
        source = raw.removeprefix(codecs.BOM_UTF8)
        # Only a parser that opens the file itself puts its name into the locations.
        by_name = options.file != "-" and Path(self.name).is_file() and self.name.isprintable()
        passed = True
        for number, chunk in enumerate(_chunks(source, options.split_input_file)):
            if number and not options.emit_bytecode:
                output.write(f"{options.split_input_file}\n".encode())
            said = self._chunk(None if by_name and chunk == raw else chunk, output)
            if options.verify_diagnostics:
                text = chunk.decode(errors="replace")
                said = mismatches(text, said, options.verify_diagnostics == "all")
            for diagnostic in said:
                print(diagnostic.render(self.name), file=sys.stderr)
            passed = passed and not any(d.severity == "error" for d in said)
        if options.mlir_timing:
            self.watcher.print_timing()
        return passed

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
                for step in self.steps:
                    self.watcher.run(step, module.operation)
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
    """The bindings can tell neither LLVM's version nor the registered passes."""
    program = Path(_mlir_libs.__file__).with_name("torch-mlir-opt")
    return subprocess.run([program, flag], capture_output=True, text=True, check=True).stdout


def _version() -> str:
    from importlib.metadata import version

    ours = f"torchlin-opt {version('torchlin')}\ntorch-mlir {version('torch-mlir')}\n"
    plugins = "".join(f"plug-in {title}\n" for title in load_plugins())
    return ours + plugins + _upstream_says("--version")


def run_command(words: Sequence[str], alone: bool = False) -> int:
    """``alone`` says that nothing else in the process uses MLIR."""
    try:
        options, flags = parse_arguments(words)
        plugins = load_plugins()
        for path in options.load_patterns:
            load_patterns(path)
        if options.version or options.list_passes:
            listed = "" if options.version else listing(_upstream_says("--list-passes"))
            print(listed or _version(), end="", flush=True)
            return 0
        if alone and not options.load_patterns and not plugins:
            # The bindings would import a class for every op of each dialect. Only users need them.
            _mlir_libs._mlir.globals.dialect_search_modules = []
        steps = steps_of(flags, options.pass_pipeline)
        with open_output(options.output) as output:
            if not _Run(options, steps).all(output):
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
