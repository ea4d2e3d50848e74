"""The options of a compile, and the checks of what a user gives for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from torchlin.errors import UsageError
from torchlin.system.targets import Target, find_target
from torchlin_schedule.options import DEFAULTS, Precision, Quantization, ScheduleOptions


@dataclass(frozen=True)
class Options:
    """All that decides the result, apart from the model."""

    target: Target
    #: None if IREE chooses the kernels, as it does for every GPU.
    schedule: ScheduleOptions | None = DEFAULTS
    #: More flags for ``iree-compile``.
    flags: tuple[str, ...] = ()
    #: Those that run around the conversion.
    passes: tuple[str, ...] = ()


def _check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        *first, last = map(repr, choices)
        raise UsageError(f"{name} must be {', '.join(first)} or {last}, not {value!r}")


def schedule_options(
    winograd: bool = True, precision: Any = "highest", quantize: Any = None
) -> ScheduleOptions:
    _check_choice("precision", precision, get_args(Precision))
    if quantize is not None:
        _check_choice("quantize", quantize, get_args(Quantization))
    return ScheduleOptions(bool(winograd), precision, quantize)


def compile_options(
    target: str = "cpu",
    schedule: bool = True,
    winograd: bool = True,
    precision: str = "highest",
    quantize: str | None = None,
    flags: Sequence[str] = (),
    passes: Sequence[str] = (),
) -> Options:
    """A precision is a permission, which IREE's own kernels pass up. ``quantize`` is an order."""
    chosen = schedule_options(winograd, precision, quantize)
    found = find_target(target)
    is_scheduled = schedule and found.is_cpu
    if quantize is not None and not is_scheduled:
        reason = "it is turned off" if found.is_cpu else f"the target is {target}"
        raise UsageError(f"quantize needs the kernels of the CPU schedule, but {reason}")
    if found.better and not is_scheduled:
        raise UsageError("several targets need the CPU schedule, but it is turned off")
    return Options(found, chosen if is_scheduled else None, tuple(flags), tuple(passes))
