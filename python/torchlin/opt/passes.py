"""Turns flags and pipelines into steps: our own passes by name, all others from MLIR's registry."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin.errors import UsageError
from torchlin.frontends.mlir import prepare
from torchlin.opt.finite import replace_infinities
from torchlin_conversion.driver import convert_to_linalg
from torchlin_conversion.iree_faults import GUARDS, guard_for_iree
from torchlin_ir import emit

HELP = """\
passes:
  --convert-torch-to-linalg[='allow-non-finites=false guards=false']
  --torch-backend-to-linalg-on-tensors-backend-pipeline[=the same options]
                        Torch dialect to portable Linalg
  --torchlin-guard-for-iree[=names=uniform-sums,indices]
                        the guards against faults in IREE (default: all)
  --torchlin-schedule-cpu[='features=avx2,fma winograd=false']
                        the CPU schedule, for these LLVM features (default: this machine's)
  any other pass that 'torch-mlir-opt --list-passes' names, such as --canonicalize"""

_Pass = Callable[[ir.Operation], None]


@dataclass(frozen=True)
class Step:
    name: str
    run: _Pass


def _switch(options: dict[str, str], name: str) -> bool:
    """Takes an option that is on by default."""
    value = options.pop(name, "true").lower()
    if value not in ("", "true", "1", "false", "0"):
        raise UsageError(f"{name} must be true or false, not '{value}'")
    return value not in ("false", "0")


def _conversion(options: dict[str, str]) -> _Pass:
    allow_non_finites = _switch(options, "allow-non-finites")
    guards = _switch(options, "guards")

    def run(module: ir.Operation) -> None:
        prepare(module)
        convert_to_linalg(module, emit_diagnostics=True, guards=guards)
        if not allow_non_finites:
            replace_infinities(module)
        module.verify()

    return run


def _guards(options: dict[str, str]) -> _Pass:
    names = re.findall(r"[\w-]+", options.pop("names", " ".join(GUARDS)))
    if unknown := [name for name in names if name not in GUARDS]:
        raise UsageError(f"there is no guard '{unknown[0]}': the guards are {', '.join(GUARDS)}")

    def run(module: ir.Operation) -> None:
        guard_for_iree(module, names)
        module.verify()

    return run


def _schedule(options: dict[str, str]) -> _Pass:
    from torchlin_schedule.machine import Machine, host_features
    from torchlin_schedule.schedule import schedule_cpu

    given, winograd = options.pop("features", None), _switch(options, "winograd")
    features = host_features() if given is None else re.findall(r"\w[\w.-]*", given)

    def run(module: ir.Operation) -> None:
        schedule_cpu(module, Machine.with_features(features), winograd)
        module.verify()

    return run


_OURS: dict[str, Callable[[dict[str, str]], _Pass]] = {
    "convert-torch-to-linalg": _conversion,
    "torch-backend-to-linalg-on-tensors-backend-pipeline": _conversion,
    "torchlin-guard-for-iree": _guards,
    "torchlin-schedule-cpu": _schedule,
}


@functools.cache
def _trial_context() -> ir.Context:
    return emit.new_context()


def _step(name: str, options: str, anchors: tuple[str, ...], nest: bool = False) -> Step:
    if name in _OURS:  # They take the whole module wherever they are nested, to inline calls.
        pairs = (word.partition("=") for word in options.split())
        given = {key: value for key, _, value in pairs}
        run = _OURS[name](given)
        if given:
            raise UsageError(f"{name} has no option '{next(iter(given))}'")
        return Step(name, run)
    element = f"{name}{{{options}}}" if options else name
    pipeline = "".join(f"{anchor}(" for anchor in anchors) + element + ")" * len(anchors)
    try:
        PassManager.parse(pipeline, _trial_context())
    except ValueError as error:
        if nest and (inner := re.search(r"restricted to '([\w.]+)'", str(error))):
            return _step(name, options, (*anchors, inner[1]))
        if "does not refer to a registered pass" in str(error):
            raise UsageError(f"there is no option or pass '{name}'") from None
        raise UsageError(f"cannot use {element}: {' '.join(str(error).split())}") from None
    return Step(name, lambda module: PassManager.parse(pipeline, module.context).run(module))


def flag_step(name: str, options: str) -> Step:
    """A pass that was given as ``--name=options``."""
    if options.startswith("{") and options.endswith("}"):
        options = options[1:-1]
    return _step(name, options, ("builtin.module",), nest=True)


def _elements(text: str) -> Iterator[str]:
    """Splits at the commas outside all brackets."""
    depth = start = 0
    for position, letter in enumerate(text + ","):
        depth += (letter in "({") - (letter in ")}")
        if letter == "," and not depth:
            yield text[start:position].strip()
            start = position + 1
    if depth:
        raise UsageError("the brackets of the pipeline do not match")


def _flatten(text: str, anchors: tuple[str, ...]) -> Iterator[Step]:
    for element in filter(None, _elements(text)):
        if nested := re.fullmatch(r"([\w.]+)\s*\((.*)\)", element, re.DOTALL):
            yield from _flatten(nested[2], (*anchors, nested[1]))
        elif single := re.fullmatch(r"([\w-]+)\s*(?:\{(.*)\})?", element, re.DOTALL):
            yield _step(single[1], single[2] or "", anchors)
        else:
            raise UsageError(f"cannot read '{element}' in the pipeline")


def pipeline_steps(text: str) -> list[Step]:
    if not re.match(r"\s*(builtin\.module|any)\s*\(", text) or len(list(_elements(text))) > 1:
        raise UsageError("a pipeline has the form 'builtin.module(...)'")
    return list(_flatten(text, ()))
