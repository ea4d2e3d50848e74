"""Compares a result with the reference's: shape, dtype, NaN and values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlin.errors import UsageError
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType

#: A result is far off if its error is this part of the reference's spread. The rounding of a deep
#: quantized model stays well under it.
FAR = 0.25


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    #: Floats also pass as a whole, with an RMS error up to this part of the reference's spread.
    rms: float = 0.0

    def __post_init__(self) -> None:
        if not (self.rtol >= 0 and self.atol >= 0):
            raise UsageError(f"rtol and atol must be 0 or more, not {self.rtol} and {self.atol}")


@dataclass(frozen=True)
class Difference:
    message: str
    #: Whether the error is also beyond ``rtol`` of the tensor's typical magnitude. If not, it may
    #: be cancellation in a few elements.
    is_clear: bool = True
    is_far: bool = True
    #: Whether shape, dtype, NaN and infinities agree.
    only_values: bool = False


def describe(array: Any) -> str:
    if not isinstance(array, np.ndarray):
        return type(array).__name__
    return f"{array.dtype.name}[{','.join(map(str, array.shape))}]"


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def _rms_over_spread(error: Array, finite_values: Array) -> float:
    spread = finite_values.std() if finite_values.size > 1 else np.abs(finite_values).sum()
    return float(np.sqrt(np.mean(error**2)) / spread) if error.any() else 0.0


def rms_error(got: Sequence[Any], expected: Sequence[Any]) -> float | None:
    """The RMS error over the spread, in the worst array of floats. None if the types differ."""
    if list(map(describe, got)) != list(map(describe, expected)):
        return None
    errors = [0.0]
    for a, b in zip(got, expected, strict=True):
        if isinstance(b, np.ndarray) and _is_inexact(b):
            finite = np.isfinite(widened(b))
            a, b = widened(a)[finite], widened(b)[finite]
            with np.errstate(all="ignore"):
                errors.append(_rms_over_spread(np.abs(a - b), b))
    return float(np.max(errors))


def _is_inexact(array: Array) -> bool:
    return DType.of(array.dtype).kind in ("float", "complex")


def _values(got: Array, expected: Array, tolerance: Tolerance, steps: int) -> Difference | None:
    a, b = widened(got), widened(expected)
    finite = np.isfinite(a) & np.isfinite(b)

    def example(at: tuple[int, ...]) -> str:
        return f"at {list(at)}: got {got[at]!s}, expected {expected[at]!s}"

    if (odd := ~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))).any():
        count = f"{odd.sum()} of {odd.size} elements"
        return Difference(
            f"NaN or infinity differs in {count}; the first is {example(_first(odd))}"
        )
    error, size = np.where(finite, np.abs(a - b), 0), np.where(finite, np.abs(b), 0)
    if _is_inexact(expected):
        allowed = tolerance.atol + tolerance.rtol * size
        wrong, unit = error > allowed, ""
        if wrong.any():
            typical = np.median(size[size > 0]) if size.any() else 0
            clear = bool((error > allowed + tolerance.rtol * typical).any())
    else:  # Not through floats, which would hide the low bits of an int64.
        wrong, unit, clear = error > steps if steps else got != expected, " steps" * steps, True
    if not wrong.any():
        return None
    rms = _rms_over_spread(error, b[finite])
    if tolerance.rms and _is_inexact(expected):
        if rms <= tolerance.rms:
            return None
        message = (
            f"the RMS error is {rms:.2g} of the deviation, over the bound of {tolerance.rms:g}"
        )
        return Difference(message, is_far=rms > FAR, only_values=True)
    at = _first(wrong & (error == error[wrong].max()))
    return Difference(
        f"{wrong.sum()} of {wrong.size} elements differ; the largest error is "
        f"{error[at]:.4g}{unit} {example(at)}",
        clear,
        is_far=rms > FAR,
        only_values=True,
    )


def difference(got: Any, expected: Any, tolerance: Tolerance, steps: int = 0) -> Difference | None:
    """None if integers are within ``steps``, and floats within ``tolerance``."""
    if isinstance(got, list) and isinstance(expected, list):
        return first_difference(got, expected, tolerance, "element")
    if isinstance(got, dict) and isinstance(expected, dict):
        if got.keys() != expected.keys():
            return Difference(f"got the keys {list(got)}, expected {list(expected)}")
        got, expected = (np.array([x[key] for key in got], np.float32) for x in (got, expected))
    if describe(got) != describe(expected):
        return Difference(f"got {describe(got)}, expected {describe(expected)}")
    with np.errstate(all="ignore"):
        return None if expected is None else _values(got, expected, tolerance, steps)


def first_difference(
    got: Sequence[Any], expected: Sequence[Any], tolerance: Tolerance, what: str = "output"
) -> Difference | None:
    """The difference of the first item that differs, unless a later one differs in a graver way."""
    if len(got) != len(expected):
        return Difference(f"got {len(got)} {what}s, expected {len(expected)}")
    found = [
        Difference(f"{what} {position}: {d.message}", d.is_clear, d.is_far, d.only_values)
        for position, pair in enumerate(zip(got, expected, strict=True))
        if (d := difference(pair[0], pair[1], tolerance)) is not None
    ]
    return min(found, key=lambda d: (d.only_values, not d.is_far), default=None)
