"""Turns flags and pipelines into steps: our own passes by name, all others from MLIR's registry."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin.errors import UsageError
from torchlin.frontends.mlir import prepare
from torchlin.passes.calls import keep_as_calls
from torchlin.passes.finite import replace_infinities
from torchlin.passes.user_passes import USER_PASSES, Stage, read_option
from torchlin.system.plugins import load_plugins
from torchlin_conversion.driver import convert_to_linalg
from torchlin_conversion.iree_faults import GUARDS, guard_for_iree
from torchlin_ir import emit, extensions
from torchlin_ir.maths.expansion import expand_math

HELP = """\
  --convert-torch-to-linalg[='allow-non-finites=false guards=false partial']
  --torch-backend-to-linalg-on-tensors-backend-pipeline[=the same options]
                        Torch dialect to portable Linalg; partial leaves ops that have no rule
  --torch-onnx-to-torch-backend-pipeline
                        prepares imported ONNX for that conversion
  --torchlin-keep-as-calls='ops=aten.gelu,onnx.Conv bodies'
                        makes these ops calls of declared functions, for your own kernels;
                        with bodies, the functions are composites
  --torchlin-expand-math
                        math ops to plain arithmetic, for a back end that links no libm
  --torchlin-guard-for-iree[=names=uniform-sums,indices]
                        the guards against faults in IREE (default: all)
  --torchlin-schedule-cpu[='features=avx2,fma winograd=false precision=high
                           quantize=int8 mr=6 nr=16 mc=96 nc=64 kc=256 print-plan']
                        the CPU schedule, for these LLVM features (default: this machine's);
                        mr, nr, mc, nc and kc force the sizes of all GEMMs;
                        print-plan prints its steps as comments, and leaves the Linalg"""
CONVERSION = "convert-torch-to-linalg"
_ONNX_PIPELINE = "torch-onnx-to-torch-backend-pipeline"
_UPSTREAMS_OPTIONS = (
    "allow-non-finites", "backend-legal-ops", "decompose-complex-ops", "extra-library",
    "max-iterations", "shape-dtype-refine",
)  # fmt: skip

_Pass = Callable[[ir.Operation], None]
#: A pass as it was asked for: its name, its options, and the ops that it is nested in.
_Asked = tuple[str, str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    run: _Pass
    #: As a pipeline spells it inside ``builtin.module(...)``.
    text: str
    #: Where ``passes=`` runs it. None of them if it has no place there.
    stages: tuple[Stage, ...]


def _switch(options: dict[str, str], name: str, default: bool = True) -> bool:
    return read_option(name, options.pop(name, str(default)), bool)


def _conversion(options: dict[str, str]) -> _Pass:
    allow_non_finites = _switch(options, "allow-non-finites")
    guards = _switch(options, "guards")
    is_partial = _switch(options, "partial", False)

    def run(module: ir.Operation) -> None:
        prepare(module)
        convert_to_linalg(module, emit_diagnostics=True, guards=guards, is_partial=is_partial)
        if not allow_non_finites:
            replace_infinities(module)
        module.verify()

    return run


def _onnx_preparation(options: dict[str, str]) -> _Pass:
    """ONNX ops stay, as they have rules: upstream's options tune steps that never run here."""
    for name in _UPSTREAMS_OPTIONS:
        options.pop(name, None)
    return prepare


def _calls(options: dict[str, str]) -> _Pass:
    given = options.pop("ops", "").split(",")
    if not (names := {x.removeprefix("torch.").removesuffix(".default") for x in given if x}):
        raise UsageError("torchlin-keep-as-calls needs the option 'ops'")
    bodies = _switch(options, "bodies", False)

    def run(module: ir.Operation) -> None:
        keep_as_calls(module, names, bodies)
        module.verify()

    return run


def _users(name: str, options: dict[str, str]) -> _Pass:
    found = USER_PASSES[name][0]
    keywords = found.keywords(name, options)

    def run(module: ir.Operation) -> None:
        with extensions.users_code(f"the pass {name}"), emit.with_op_classes():
            found.function(module, **keywords)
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
    from torchlin.compiler.options import schedule_options
    from torchlin.compiler.scheduling import apply_schedule, planned
    from torchlin.system.targets import find_target, target_with
    from torchlin_schedule.errors import ConfigError
    from torchlin_schedule.kernels.gemm.config import FORCIBLE
    from torchlin_schedule.machine import Machine

    given, winograd = options.pop("features", None), _switch(options, "winograd")
    features = find_target("cpu").features if given is None else re.findall(r"\w[\w.-]*", given)
    prints = _switch(options, "print-plan", False)

    gemm = {name: read_option(name, options.pop(name), int) for name in FORCIBLE if name in options}
    mode = {name: options.pop(name) for name in ("precision", "quantize") if name in options}
    chosen = replace(schedule_options(winograd, **mode), gemm=tuple(gemm.items()))

    def run(module: ir.Operation) -> None:
        try:
            schedule = planned(module, Machine.with_features(features), chosen)
        except ConfigError as error:
            raise UsageError(str(error)) from None
        if prints:
            print("".join(f"// {line}\n" for line in str(schedule).split("\n")), end="", flush=True)
        else:
            target = find_target("cpu") if given is None else target_with(features)
            apply_schedule(module, schedule, target)
        module.verify()

    return run


_OURS: dict[str, Callable[[dict[str, str]], _Pass]] = {
    CONVERSION: _conversion,
    "torch-backend-to-linalg-on-tensors-backend-pipeline": _conversion,
    _ONNX_PIPELINE: _onnx_preparation,
    "torchlin-keep-as-calls": _calls,
    "torchlin-expand-math": lambda _: expand_math,
    "torchlin-guard-for-iree": _guards,
    "torchlin-schedule-cpu": _schedule,
}


@functools.cache
def _trial_context() -> ir.Context:
    return emit.new_context()


def _spelled(name: str, options: str) -> str:
    return f"{name}{{{options.strip()}}}" if options else name


def _stages(name: str) -> tuple[Stage, ...]:
    if name in USER_PASSES:
        return USER_PASSES[name][0].stages
    if _OURS.get(name) in (_conversion, _schedule):
        return ()
    return ("torch",) if re.search("torch-|keep-as-calls", name) else ("linalg",)


def _python_step(name: str, options: str) -> Step:
    """It takes the whole module wherever it is nested, to inline calls."""
    given = {key: value for key, _, value in (word.partition("=") for word in options.split())}
    run = _users(name, given) if name in USER_PASSES else _OURS[name](given)
    if given:
        raise UsageError(f"{name} has no option '{next(iter(given))}'")
    return Step(name, run, _spelled(name, options), _stages(name))


def _mlir_step(name: str, options: str, anchors: tuple[str, ...], nest: bool) -> Step:
    element = _spelled(name, options)
    pipeline = "".join(f"{anchor}(" for anchor in anchors) + element + ")" * len(anchors)
    try:
        parsed = PassManager.parse(pipeline, _trial_context())
    except ValueError as error:
        if nest and (inner := re.search(r"restricted to '([\w.]+)'", str(error))):
            return _mlir_step(name, options, (*anchors, inner[1]), nest=False)
        if "does not refer to a registered pass" in str(error):
            close = difflib.get_close_matches(name, [*_OURS, *USER_PASSES], 1, 0.7)
            guess = f": did you mean '{close[0]}'?" if close else ""
            raise UsageError(f"there is no option or pass '{name}'{guess}") from None
        raise UsageError(f"cannot use {element}: {' '.join(str(error).split())}") from None

    def run(module: ir.Operation) -> None:
        PassManager.parse(pipeline, module.context).run(module)

    return Step(name, run, str(parsed).partition("(")[2][:-1], _stages(name))


def check_known(name: str) -> None:
    if name not in _OURS and name not in USER_PASSES:
        _mlir_step(name, "", ("builtin.module",), nest=True)


def listing(upstream: str) -> str:
    """What ``--list-passes`` prints: the passes in Python, and then the rest of MLIR's."""
    lines = ["Passes in Python:", HELP]
    for name in USER_PASSES:
        function = USER_PASSES[name][0].function
        lines += [f"  --{name}", " " * 24 + (function.__doc__ or "").strip().partition("\n")[0]]
    names = "|".join(map(re.escape, [*_OURS, *USER_PASSES]))
    return "\n".join([*lines, re.sub(rf"(?m)^  --({names}) .*\n(   .*\n)*", "", upstream)])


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


def _flatten(text: str, anchors: tuple[str, ...]) -> Iterator[_Asked]:
    for element in filter(None, _elements(text)):
        if nested := re.fullmatch(r"([\w.]+)\s*\((.*)\)", element, re.DOTALL):
            yield from _flatten(nested[2], (*anchors, nested[1]))
        elif single := re.fullmatch(r"(\w[\w-]*)\s*(?:\{(.*)\})?", element, re.DOTALL):
            yield single[1], single[2] or "", anchors
        else:
            raise UsageError(f"cannot read '{element}' in the pipeline")


def _asked(flags: Sequence[tuple[str, str]], pipeline: str | None) -> list[_Asked]:
    if pipeline is None:
        return [(name, re.sub(r"^\{(.*)\}$", r"\1", x), ("builtin.module",)) for name, x in flags]
    if flags:
        check_known(flags[0][0])
        raise UsageError("--pass-pipeline cannot be used together with single passes")
    outer = re.match(r"\s*(builtin\.module|any)\s*\(", pipeline)
    if not outer or len(list(_elements(pipeline))) > 1:
        raise UsageError("a pipeline has the form 'builtin.module(...)'")
    return list(_flatten(pipeline, ()))


def steps_of(flags: Sequence[tuple[str, str]], pipeline: str | None) -> list[Step]:
    """The steps for flags of the form ``--name=options``, or for ``--pass-pipeline``."""
    return _steps(_asked(flags, pipeline), nest=pipeline is None)


def pipeline_of(steps: Sequence[Step]) -> str:
    """Spells ``steps`` for ``--pass-pipeline``."""
    return f"builtin.module({','.join(step.text for step in steps)})"


def listed_steps(passes: Sequence[str]) -> list[Step]:
    """The steps for ``passes=``. Each entry is written as in a pipeline."""
    load_plugins()
    return _steps([x for text in passes for x in _flatten(text, ("builtin.module",))], nest=True)


def _steps(asked: Sequence[_Asked], nest: bool) -> list[Step]:
    in_python = {*_OURS, *USER_PASSES}
    if any(re.search("torch-(backend-)?to-(tosa|stablehlo)", name) for name, _, _ in asked):
        in_python.remove(_ONNX_PIPELINE)  # Those back ends know only aten.
    if any(name in ("one-shot-bufferize", "torchlin-schedule-cpu") for name, _, _ in asked):
        # The guards would not bufferize, and the schedule adds them to what it leaves to IREE.
        asked = [
            (
                name,
                f"guards=false {options}" if _OURS.get(name) is _conversion else options,
                anchors,
            )
            for name, options, anchors in asked
        ]
    return [
        _python_step(name, options)
        if name in in_python
        else _mlir_step(name, options, anchors, nest)
        for name, options, anchors in asked
    ]
