"""``passes=``: runs the passes that a user names around the conversion."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin.errors import CompileError, UsageError
from torchlin.passes.steps import CONVERSION, Step, listed_steps
from torchlin_conversion.driver import convert_to_linalg
from torchlin_conversion.iree_faults import guard_for_iree
from torchlin_conversion.report import printable
from torchlin_ir.locations import place


def _around_conversion(passes: Sequence[str]) -> tuple[list[Step], list[Step]]:
    """Divides at the conversion if it is named, and else by the IR that each pass works on."""
    steps = listed_steps(passes)
    for step in steps:
        if not step.stages and step.text != CONVERSION:
            raise UsageError(f"{step.text} is only for torchlin-opt, and cannot be in passes")
    names = [step.name for step in steps]
    if names.count(CONVERSION) > 1:
        raise UsageError(f"passes names {CONVERSION} twice")
    if CONVERSION in names:
        middle = names.index(CONVERSION)
        return steps[:middle], steps[middle + 1 :]
    return [x for x in steps if "torch" in x.stages], [x for x in steps if "linalg" in x.stages]


def checked_passes(passes: Sequence[str] | str | None) -> tuple[str, ...]:
    """Refuses passes that do not exist, before any work is done."""
    given = (passes,) if isinstance(passes, str) else () if passes is None else passes
    if not isinstance(given, Sequence) or not all(isinstance(name, str) for name in given):
        raise UsageError(f"passes must be a list of names, not {passes!r}")
    _around_conversion(given)
    return tuple(given)


def _run(steps: Sequence[Step], module: ir.Module) -> None:
    for step in steps:
        try:
            with module.context, ir.Location.unknown():
                step.run(module.operation)
        except ir.MLIRError as error:
            said = [f"{place(x.location)}: {x.message[:500]}" for x in error.error_diagnostics]
            reason = printable(said[0] if said else error.message)
            raise CompileError(f"the pass {step.name} failed: {reason}") from None


def lower_module(
    module: ir.Module, passes: Sequence[str] = (), guards: bool = False, for_schedule: bool = False
) -> None:
    """Converts ``module`` in place. The guards come last, so that they see what the passes made."""
    before, after = _around_conversion(passes)
    _run(before, module)
    convert_to_linalg(module.operation, guards=guards and not after, for_schedule=for_schedule)
    _run(after, module)
    if guards and after:
        guard_for_iree(module.operation)
