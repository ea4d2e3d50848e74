"""Compiles models to shared libraries, and C programs that use them."""

import os
import subprocess
from pathlib import Path

import onnx.parser

import onnx
from benchmarks.harness.libraries import Library
from support import emulated
from torchlin.cli.commands import run_command

EXAMPLES = Path(__file__).parents[2] / "examples"
VALGRIND = "valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "--show-leak-kinds=all"
STRICT = "-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs", "-g"


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 23]>' + text)


def compile_command(model, path, *options):
    """Gives the exit status. ``model`` is a file, or an ONNX model."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, path.with_suffix(".onnx"))
        model = path.with_suffix(".onnx")
    return run_command(["compile", str(model), "-o", str(path), *options])


def compiled(model, path, *options):
    assert compile_command(model, path, *options) == 0
    return path


def loaded(model, path, *options):
    return Library(compiled(model, path, *options))


def built(source, *libraries, for_arm=False):
    """Builds a program beside the libraries, and gives its path."""
    folder = libraries[0].parent
    compiler, environment = emulated.c_compiler() if for_arm else (["cc"], {})
    program = folder / source.stem
    flags = [*STRICT, "-std=c99", f"-I{folder}", "-Wl,-rpath,$ORIGIN", "-pthread", "-o", program]
    subprocess.run(
        [*compiler, source, *libraries, *flags], env=os.environ | environment, check=True
    )
    return program


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
