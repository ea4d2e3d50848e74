"""Reads the command line of ``torchlin-opt``, in the manner of LLVM's tools."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from torchlin.passes.steps import HELP

MARKER = "// -----"
_SWITCHES = {
    "version": "print the versions",
    "list-passes": "print the passes and their options",
    "show-dialects": "print the dialects that can be read",
    "dump-pass-pipeline": "print the pipeline to standard error before it runs",
    "verify-roundtrip": "check that the input and the output read back, as text and as bytecode",
    "run-reproducer": "run the pipeline that a crash reproducer holds",
    "mlir-pass-pipeline-local-reproducer": "make the reproducer of the failing pass alone",
    "mlir-pass-statistics": "print what each pass did to standard error",
    "emit-bytecode": "write bytecode, not text",
    "allow-unregistered-dialect": "accept ops of unknown dialects",
    "mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "mlir-print-ir-after-change": "after a pass, print only if it changed the IR",
    "mlir-print-ir-after-failure": "print the IR after a pass that fails",
    "mlir-print-local-scope": "print attributes in place, with no aliases",
    "mlir-print-debuginfo": "print source locations",
    "mlir-print-op-generic": "print ops in their generic form",
    "mlir-timing": "print the time of each pass to standard error",
    "mlir-print-ir-module-scope": "always so",
    "mlir-disable-threading": "always so",
    "verify-each": "always so",
}
#: Options whose value is optional, and so only ever follows an equals sign.
_IMPLIED = {"split-input-file": MARKER, "verify-diagnostics": "all"}


def _parser() -> tuple[argparse.ArgumentParser, set[str]]:
    parser = argparse.ArgumentParser(
        "torchlin-opt",
        usage="%(prog)s [FILE|-] [-o FILE] [options] [--PASS[=OPTIONS] ...]",
        description="Runs passes on MLIR. Options take one dash or two.",
        epilog=f"passes:\n{HELP}\n  any other pass that --list-passes names",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help="text or bytecode (default: standard input)")
    actions = [
        add("-o", "--o", dest="output", metavar="FILE", help="default: standard output"),
        add("--pass-pipeline", metavar="P", help="such as 'builtin.module(func.func(cse))'"),
        add(
            "--load-patterns",
            action="append",
            default=[],
            metavar="FILE.py",
            help="your own rules and passes",
        ),
        add("--split-input-file", metavar="[=MARKER]", help=f"treat parts between {MARKER} apart"),
        add("--verify-diagnostics", choices=["all", "only-expected"], help="check expected-*"),
        *(
            add(
                f"--mlir-print-ir-{when}",
                action="extend",
                type=lambda names: names.split(","),
                default=[],
                metavar="PASS,...",
                help=f"print the IR to standard error {when} these passes",
            )
            for when in ("before", "after")
        ),
        add("--mlir-print-ir-tree-dir", metavar="FOLDER", help="print to files in a folder"),
        add(
            "--mlir-pass-pipeline-crash-reproducer",
            metavar="FILE",
            help="if a pass fails or crashes, leave the IR and the pipeline here",
        ),
        add("--mlir-elide-elementsattrs-if-larger", type=int, metavar="N"),
        add("--mlir-elide-resource-strings-if-larger", type=int, metavar="N"),
        *(add(f"--{name}", action="store_true", help=text) for name, text in _SWITCHES.items()),
    ]
    return parser, {"h", "help", *(s.lstrip("-") for a in actions for s in a.option_strings)}


def parse_arguments(words: Sequence[str]) -> tuple[argparse.Namespace, list[tuple[str, str]]]:
    """The options, and the name and value of each other flag: those stand for passes."""
    parser, known = _parser()
    ours, flags = [], []
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or word in ("-", "-h"):
            ours.append(word)
        elif name not in known:
            flags.append((name, value))
        elif name in _SWITCHES and value.lower() in ("true", "1", "false", "0"):
            ours += [f"--{name}"] if value.lower() in ("true", "1") else []
        elif name in _IMPLIED:
            ours.append(f"--{name}={value or _IMPLIED[name]}")
        else:
            ours.append(f"--{name}{equals}{value}")
    return parser.parse_args(ours), flags
