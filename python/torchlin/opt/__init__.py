"""``torchlin-opt``: runs passes on IR, with the command lines of ``torch-mlir-opt``."""

from __future__ import annotations

import argparse
import codecs
import io
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from torch_mlir import ir

from torchlin.compiler.ir_output import open_output, write_ir
from torchlin.compiler.plugins import load_patterns
from torchlin.errors import ModelError, UsageError
from torchlin.opt import passes
from torchlin.opt.diagnostics import Diagnostic, mismatches
from torchlin_conversion.report import LoweringError, printable
from torchlin_ir import emit
from torchlin_ir.errors import TorchlinError

_MARKER = "// -----"
_BYTECODE = b"ML\xefR"
_SWITCHES = {
    "emit-bytecode": "write bytecode, not text",
    "allow-unregistered-dialect": "accept ops of unknown dialects",
    "mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "mlir-print-local-scope": "print attributes in place, with no aliases",
    "mlir-print-debuginfo": "print source locations",
    "mlir-print-op-generic": "print ops in their generic form",
    "mlir-timing": "print the time of each pass to standard error",
    "mlir-disable-threading": "always so",
    "verify-each": "always so",
}
#: Options whose value is optional, and so only ever follows an equals sign.
_IMPLIED = {"split-input-file": _MARKER, "verify-diagnostics": "all"}


class _Failed(Exception):
    """The errors have been reported, and no output file is to be written."""


def _parser() -> tuple[argparse.ArgumentParser, set[str]]:
    parser = argparse.ArgumentParser(
        "torchlin-opt",
        usage="%(prog)s [FILE|-] [-o FILE] [options] [--PASS[=OPTIONS] ...]",
        description="Runs passes on MLIR. Options take one dash or two.",
        epilog=passes.HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help="text or bytecode (default: standard input)")
    actions = [
        add("-o", "--o", dest="output", metavar="FILE", help="default: standard output"),
        add("--pass-pipeline", metavar="P", help="such as 'builtin.module(func.func(cse))'"),
        add("--load-patterns", action="append", default=[], metavar="FILE.py", help="your rules"),
        add("--split-input-file", metavar="[=MARKER]", help=f"treat parts between {_MARKER} apart"),
        add("--verify-diagnostics", choices=["all", "only-expected"], help="check expected-*"),
        add("--mlir-elide-elementsattrs-if-larger", type=int, metavar="N"),
        add("--mlir-elide-resource-strings-if-larger", type=int, metavar="N"),
        *(add(f"--{name}", action="store_true", help=text) for name, text in _SWITCHES.items()),
    ]
    return parser, {"h", "help", *(s.lstrip("-") for a in actions for s in a.option_strings)}


def _parse_arguments(words: Sequence[str]) -> tuple[argparse.Namespace, list[passes.Step]]:
    parser, known = _parser()
    ours, flags = [], []
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or word in ("-", "-h"):
            ours.append(word)
        elif name not in known:
            flags.append(passes.flag_step(name, value))
        elif name in _SWITCHES and value.lower() in ("true", "1", "false", "0"):
            ours += [f"--{name}"] if value.lower() in ("true", "1") else []
        elif name in _IMPLIED:
            ours.append(f"--{name}={value or _IMPLIED[name]}")
        else:
            ours.append(f"--{name}{equals}{value}")
    options = parser.parse_args(ours)
    if options.pass_pipeline is None:
        return options, flags
    if flags:
        raise UsageError("--pass-pipeline cannot be used together with single passes")
    return options, passes.pipeline_steps(options.pass_pipeline)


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
    def __init__(self, options: argparse.Namespace, steps: Sequence[passes.Step]) -> None:
        self.options = options
        self.steps = steps
        self.name = "<stdin>" if options.file == "-" else options.file
        self.seconds = dict.fromkeys((step.name for step in steps), 0.0)
        self.printing: dict[str, Any] = {
            "enable_debug_info": options.mlir_print_debuginfo,
            "print_generic_op_form": options.mlir_print_op_generic,
            "large_elements_limit": options.mlir_elide_elementsattrs_if_larger,
            "large_resource_limit": options.mlir_elide_resource_strings_if_larger,
        }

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
            self._print_timing()
        return passed

    def _chunk(self, source: bytes | None, output: BinaryIO) -> list[Diagnostic]:
        """Runs the passes on ``source``, or if that is None on the file."""
        said: list[Diagnostic] = []

        def record(diagnostic: ir.Diagnostic) -> bool:
            said.extend(Diagnostic.with_notes(diagnostic))
            return True

        with emit.new_context() as context, ir.Location.unknown():
            context.allow_unregistered_dialects = self.options.allow_unregistered_dialect
            handler = context.attach_diagnostic_handler(record)
            try:
                module = (
                    ir.Module.parseFile(self.name) if source is None else ir.Module.parse(source)
                )
                for step in self.steps:
                    self._step(step, module.operation)
                self._write(module.operation, output, self.options.emit_bytecode)
            except ir.MLIRError as error:
                said += [d for each in error.error_diagnostics for d in Diagnostic.with_notes(each)]
                if not any(d.severity == "error" for d in said):
                    said.append(Diagnostic("error", error.message))
            except LoweringError as error:
                hints = {item.hint: None for item in error.refused if item.hint}
                if not self.options.verify_diagnostics:
                    said += [Diagnostic("hint", hint) for hint in hints]
            finally:
                handler.detach()
        return said

    def _step(self, step: passes.Step, module: ir.Operation) -> None:
        if self.options.mlir_print_ir_before_all:
            self._dump(f"Before {step.name}", module)
        start = time.perf_counter()
        step.run(module)
        self.seconds[step.name] += time.perf_counter() - start
        if self.options.mlir_print_ir_after_all:
            self._dump(f"After {step.name}", module)

    def _write(self, module: ir.Operation, output: BinaryIO, bytecode: bool = False) -> None:
        local = self.options.mlir_print_local_scope
        write_ir(module, output, bytecode, use_local_scope=local, **self.printing)
        if not bytecode:
            output.write(b"\n")

    def _dump(self, title: str, module: ir.Operation) -> None:
        text = io.BytesIO()
        self._write(module, text)
        print(f"// -----// IR Dump {title} //----- //", file=sys.stderr)
        print(text.getvalue().decode(errors="replace"), file=sys.stderr)

    def _print_timing(self) -> None:
        total = sum(self.seconds.values())
        lines = ["... Execution time report ...", f"  Total Execution Time: {total:.4f} seconds"]
        lines.append("  ----Wall Time----  ----Name----")
        for name, seconds in self.seconds.items():
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}")
        print("\n".join(lines), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options, steps = _parse_arguments(sys.argv[1:] if argv is None else argv)
        for path in options.load_patterns:
            load_patterns(path)
        with open_output(options.output) as output:
            if not _Run(options, steps).all(output):
                raise _Failed
    except (_Failed, BrokenPipeError):
        return 1
    except TorchlinError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0
