"""The ``torchlin`` command. Each command imports what it needs, so that none waits for the rest."""

from __future__ import annotations

import errno
import math
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import torchlin
from torchlin.errors import InputError, UsageError
from torchlin.system.files import atomic_write, check_writable
from torchlin.system.plugins import load_patterns, load_plugins
from torchlin_ir import extensions

app = typer.Typer(
    help="Compiles PyTorch and ONNX models, and runs them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def _load_all(paths: list[str] | None) -> list[str] | None:
    for path in paths or ():
        load_patterns(path)
    return paths


# Paths are taken as strings: a missing file is a refused input, not wrong usage.
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .onnx, .pt2, .mlir or .mlirbc file")]
IrFile = Annotated[
    str, _option("-o", "--output", metavar="FILE", help="Text, or .mlirbc [default: print it]")
]
Locations = Annotated[bool, typer.Option("--locations", help="Keep source locations in text")]
Shapes = Annotated[
    list[str] | None,
    _option("--shape", metavar="NAME=1x3x224x224", help="Fix an ONNX input's sizes"),
]
Inputs = Annotated[
    list[str] | None,
    _option("--input", "-i", metavar="[NAME=]FILE", help="An input, in a .npy, .npz or .pb file"),
]
Threads = Annotated[int | None, _option(metavar="N", help="[default: all usable cores]")]
Schedule = Annotated[bool, typer.Option(help="Use the tuned CPU kernels")]
Winograd = Annotated[bool, typer.Option(help="Allow Winograd's convolution, which rounds more")]
Precision = Annotated[
    str, typer.Option(metavar="highest|high|medium", help="How far f32 products may round")
]
Quantize = Annotated[str | None, _option(metavar="int8|int4", help="Round the weights of products")]
Weights = Annotated[
    str | None, _option(metavar="FILE.irpa", help="Put the weights into this parameter archive")
]
States = Annotated[
    list[str] | None,
    _option("--state", metavar="cache|IN=OUT", help="An input that a session feeds from an output"),
]
Json = Annotated[str | None, _option("--json", metavar="FILE", help="Also write it as JSON")]
Patterns = Annotated[
    list[str] | None,
    typer.Option("--load-patterns", metavar="FILE.py", help="Your own rules", callback=_load_all),
]
Passes = Annotated[
    list[str] | None,
    _option("--passes", metavar="NAME,...", help="Passes to run around the conversion"),
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("torchlin", version("torchlin"))
        for title in load_plugins():
            print("plug-in", title)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version", callback=_print_version)
    ] = False,
) -> None:
    """Takes the options that stand before a command."""


def _examples(model: str, shapes: Sequence[str] | None) -> Any:
    """For each ``--shape``, an array of that shape that takes no memory."""
    import numpy as np

    examples = {}
    for text in shapes or ():
        if not (found := re.fullmatch(r"(.+)=(\d+(?:[x,]\d+)*|)", text, re.DOTALL)):
            raise UsageError(f"--shape takes NAME=1x3x224x224, not {text!r}")
        if Path(model).suffix.lower() != ".onnx":
            raise UsageError("--shape is for ONNX files: other models declare their own sizes")
        if found[1] in examples:
            raise UsageError(f"--shape names {found[1]!r} twice")
        try:
            sizes = [int(size) for size in re.findall(r"\d+", found[2])]
            examples[found[1]] = np.broadcast_to(np.False_, sizes)
        except ValueError:
            raise UsageError(f"--shape {text!r} is too large") from None
    return examples or ()


def _pairs(states: Sequence[str] | None) -> Any:
    if list(states or ()) == ["cache"]:
        return "cache"
    pairs: dict[str, str] = {}
    for text in states or ():
        old, _, new = text.rpartition("=")
        if not (old and new):
            raise UsageError(f"--state takes INPUT=OUTPUT, or 'cache' alone, not {text!r}")
        if old in pairs:
            raise UsageError(f"--state names {old!r} twice")
        pairs[old] = new
    return tuple(pairs.items())


def _passes(passes: Sequence[str] | None) -> tuple[str, ...]:
    from torchlin.passes.lowering import checked_passes

    return checked_passes(passes)


def _write_module(module: Any, output: str, locations: bool) -> None:
    from torchlin.compiler.ir_output import open_output, write_ir

    with open_output(output) as file:
        bytecode = output.lower().endswith(".mlirbc")
        write_ir(module.operation, file, bytecode, enable_debug_info=locations)


def _check_output(output: str) -> None:
    if output != "-":
        check_writable(Path(output))


@app.command("import")
def import_(
    model: Model,
    output: IrFile = "-",
    shape: Shapes = None,
    locations: Locations = False,
    patterns: Patterns = None,
) -> None:
    """Write a model in the Torch dialect."""
    from torchlin.frontends import import_model

    examples = _examples(model, shape)
    _check_output(output)
    _write_module(import_model(model, examples), output, locations)


@app.command()
def lower(
    model: Model,
    output: IrFile = "-",
    shape: Shapes = None,
    locations: Locations = False,
    guards: Annotated[bool, typer.Option(help="Guard against faults in IREE")] = True,
    weights: Weights = None,
    passes: Passes = None,
    patterns: Patterns = None,
) -> None:
    """Write a model as portable Linalg."""
    from torchlin.api import portable
    from torchlin.cli.stages import archive_beside, with_archive
    from torchlin.frontends import import_model

    examples = _examples(model, shape)
    _check_output(output)
    names = _passes(passes)
    archive = archive_beside(output, weights)
    done = portable(import_model(model, examples), names, guards, archived=archive is not None)
    with with_archive(archive, done):
        _write_module(done.module, output, locations)


@app.command("compile")
def compile_(
    model: Model,
    output: Annotated[
        str | None,
        _option(
            "-o",
            "--output",
            metavar="FILE",
            help="NET.so also writes NET.h [default: ./MODEL.vmfb]",
        ),
    ] = None,
    target: Annotated[
        str, typer.Option(metavar="T", help="cpu, CPUs' names (A,B), cuda, hip, vulkan or metal")
    ] = "cpu",
    shape: Shapes = None,
    schedule: Schedule = True,
    winograd: Winograd = True,
    precision: Precision = "highest",
    quantize: Quantize = None,
    state: States = None,
    weights: Weights = None,
    dump: Annotated[
        str | None, _option(metavar="FOLDER", help="Keep each stage, and the iree-compile command")
    ] = None,
    passes: Passes = None,
    patterns: Patterns = None,
) -> None:
    """Compile a model to a .vmfb file, or to a C library."""
    examples, path = _examples(model, shape), Path(output or f"{Path(model).stem}.vmfb")
    check_writable(path)
    from torchlin.cli.progress import shown
    from torchlin.cli.stages import compile_to_file
    from torchlin.compiler.dump import Dump
    from torchlin.compiler.options import compile_options

    options = compile_options(
        target, schedule, winograd, precision, quantize, passes=_passes(passes)
    )
    with shown():
        compile_to_file(model, examples, path, options, _pairs(state), weights, Dump(dump))
    print(f"wrote {path}", file=sys.stderr)


@app.command()
def plan(
    model: Model,
    target: Annotated[str, typer.Option(metavar="T", help="cpu, or CPUs' names (A,B)")] = "cpu",
    shape: Shapes = None,
    winograd: Winograd = True,
    precision: Precision = "highest",
    quantize: Quantize = None,
    state: States = None,
    weights: Annotated[
        str | None, _option(metavar="FILE.irpa", help="Plan as for this archive. It is not written")
    ] = None,
    passes: Passes = None,
    patterns: Patterns = None,
) -> None:
    """Print the kernels that a model gets, a line a step."""
    from torchlin.api import with_state
    from torchlin.compiler.options import compile_options
    from torchlin.compiler.scheduling import planned_for
    from torchlin.compiler.weights import converted
    from torchlin.frontends import import_model

    options = compile_options(target, True, winograd, precision, quantize, passes=_passes(passes))
    if options.schedule is None:
        raise UsageError(f"only a CPU has a plan: for {target}, IREE chooses the kernels")
    pairs, examples = _pairs(state), _examples(model, shape)
    imported, archived = import_model(model, examples), weights is not None
    done = converted(imported, lambda module: with_state(module, pairs, options), archived)
    least = planned_for(done.module.operation, options.target, options.schedule, done.weights)
    targets = options.target, *options.target.better
    for each, schedule in zip(targets, (least, *least.better), strict=True):
        print(f"for {each.name}\n{schedule}" if least.better else schedule)


@contextmanager
def _killable() -> Iterator[None]:
    """Lets a signal end the process, since IREE's own code may loop for ever and never polls."""
    handlers = {n: signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@app.command()
def run(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model, or a .vmfb file")],
    inputs: Inputs = None,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FOLDER", help="For output_0.npy, ...")
    ] = ".",
    function: Annotated[str | None, _option(metavar="NAME", help="[default: main]")] = None,
    weights: Annotated[
        str | None, _option(metavar="FILE.irpa", help="Those of a .vmfb compiled with --weights")
    ] = None,
    threads: Threads = None,
    schedule: Schedule = True,
    winograd: Winograd = True,
    precision: Precision = "highest",
    quantize: Quantize = None,
    passes: Passes = None,
    patterns: Patterns = None,
) -> None:
    """Run a model once, and save its results."""
    from torchlin.cli.array_files import named_results, read_inputs, write_results
    from torchlin.cli.progress import shown
    from torchlin.interface.signature import tensor_text

    args, kwargs = read_inputs(inputs or ())
    if model.lower().endswith(".vmfb"):
        if precision != "highest" or quantize is not None or passes:
            raise UsageError(
                "a .vmfb file is compiled already: "
                "give --precision, --quantize and --passes to compile"
            )
        compiled = torchlin.load(model, threads, weights=weights)
    elif weights is not None:
        raise UsageError("--weights is for a .vmfb file: compile the model first")
    else:
        with shown():
            compiled = torchlin.compile(
                model,
                threads=threads,
                schedule=schedule,
                winograd=winograd,
                precision=precision,
                quantize=quantize,
                passes=passes or (),
            )
    if function is not None:
        compiled = compiled.function(function)
    with _killable():
        results = list(named_results(compiled(*args, **kwargs)))
    write_results(Path(output), results)
    for stem, array in results:
        print(f"{Path(output, stem)}.npy: {tensor_text(array.dtype.name, array.shape)}")


def _write_json(path: str | None, text: str) -> None:
    if path is not None:
        with atomic_write(path) as file:
            file.write(f"{text.rstrip()}\n".encode())


def _check_numbers(**numbers: float) -> None:
    for name, number in numbers.items():
        if not 0 <= number < math.inf:
            raise UsageError(f"--{name} must be finite and not negative, but is {number}")


@app.command()
def check(
    models: Annotated[list[str], typer.Argument(metavar="MODEL|FOLDER...")],
    inputs: Inputs = None,
    rtol: Annotated[float, typer.Option(metavar="R", help="Relative tolerance")] = 1e-3,
    atol: Annotated[float, typer.Option(metavar="A", help="Absolute tolerance")] = 1e-3,
    precision: Precision = "highest",
    quantize: Quantize = None,
    json: Json = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each model")] = 1800,
    reproducers: Annotated[
        str, typer.Option(metavar="FOLDER", help="For small models that repeat a fault")
    ] = "torchlin-reproducers",
    patterns: Patterns = None,
) -> None:
    """Compare models with their reference, and name a wrong op."""
    _check_numbers(rtol=rtol, atol=atol, timeout=timeout)
    from torchlin.checking import batch, report
    from torchlin.cli.array_files import read_inputs

    if json is not None:
        check_writable(Path(json))
    args, kwargs = read_inputs(inputs or ())
    reports = batch.check_files(
        [Path(model) for model in models],
        [*((None, array) for array in args), *kwargs.items()],
        rtol=rtol,
        atol=atol,
        precision=precision,
        quantize=quantize,
        timeout=timeout,
        reproducers=Path(reproducers),
        patterns=[Path(path) for path in patterns or ()],
    )
    print(report.render(reports))
    _write_json(json, report.to_json(reports))
    raise typer.Exit(0 if all(each.passed for each in reports) else 1)


@app.command()
def bench(
    model: Model,
    inputs: Inputs = None,
    threads: Threads = None,
    against: Annotated[
        list[str] | None, _option(metavar="NAME", help="A contender [default: all installed]")
    ] = None,
    precision: Precision = "highest",
    quantize: Quantize = None,
    precisions: Annotated[
        bool, typer.Option("--precisions", help="Compare each precision and quantization")
    ] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Also time each layer")] = False,
    seconds: Annotated[float, typer.Option(metavar="S", help="Time for each contender")] = 2.0,
    json: Json = None,
    patterns: Patterns = None,
) -> None:
    """Time a model, beside other runtimes."""
    import rich

    from torchlin.bench import bench
    from torchlin.cli.array_files import read_inputs

    _check_numbers(seconds=seconds)
    if json is not None:
        check_writable(Path(json))
    args, kwargs = read_inputs(inputs or ())
    if kwargs:
        raise InputError("bench takes its inputs by position")
    with _killable():
        result = bench(
            model,
            args,
            threads=threads,
            against=against or None,
            precision=precision,
            quantize=quantize,
            precisions=precisions,
            profile=profile,
            seconds=seconds,
        )
    rich.print(result)
    _write_json(json, result.to_json())
    raise typer.Exit(0 if result.passed else 1)


@app.command()
def ops(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", show_default=False)] = None,
    patterns: Patterns = None,
) -> None:
    """List the supported ops, or those that a model needs and lacks."""
    from torchlin.cli import inventory

    table, failure = (
        ("\n".join(inventory.all_ops()), None) if model is None else inventory.survey(model)
    )
    print(table, flush=True)
    if failure is not None:
        raise failure


def _complain(text: str, kind: str = "error") -> None:
    """Escapes control characters, so that no name or path can drive the terminal."""
    shown = (c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(f"{kind}: {''.join(shown)}", file=sys.stderr)


def run_command(argv: Sequence[str] | None) -> int:
    """The exit status: 0 done, 1 refused or failed, 2 wrong usage."""
    try:
        app(argv, prog_name="torchlin")
    except SystemExit as stop:
        return int(stop.code or 0)
    except torchlin.TorchlinError as error:
        _complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        _complain("out of memory")
        return 1
    except Exception as error:
        if not extensions.is_from_users_code(error):
            raise
        print(extensions.users_traceback(error), file=sys.stderr)
        return 1
    return 0


def main() -> int:
    # Unwinding ends the child compiler, and removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.showwarning = lambda message, *_, **__: _complain(str(message), "warning")
    stdout: Any = sys.stdout
    stdout.reconfigure(errors="backslashreplace")
    try:
        status = run_command(None)
        stdout.flush()
    except OSError as error:
        # Our own files report their errors by name, so these two come from standard output.
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        if error.errno == errno.ENOSPC:
            _complain(f"cannot write to standard output: {error.strerror}")
        return 1
    return status
