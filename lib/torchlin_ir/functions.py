"""Mathematical functions of a float ``Scalar``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchlin_ir.scalar import Scalar


def _direct(name: str, fold: Callable[[Any], Any] | None = None) -> Callable[[Scalar], Scalar]:
    def function(x: Scalar) -> Scalar:
        if fold is not None and x.is_constant:
            with np.errstate(all="ignore"):
                return x.like(fold(np.float64(x.known)))
        return x.apply(f"math.{name}")

    return function


sqrt = _direct("sqrt", np.sqrt)
floor = _direct("floor", np.floor)
ceil = _direct("ceil", np.ceil)
round_even = _direct("roundeven", np.rint)
exp = _direct("exp", np.exp)
log = _direct("log", np.log)
tanh = _direct("tanh", np.tanh)
erf = _direct("erf")
trunc = _direct("trunc", np.trunc)
sin = _direct("sin", np.sin)
cos = _direct("cos", np.cos)
log1p = _direct("log1p", np.log1p)
expm1 = _direct("expm1", np.expm1)


def rsqrt(x: Scalar) -> Scalar:
    return 1 / sqrt(x)


def is_nan(x: Scalar) -> Scalar:
    return x != x


def power(x: Scalar, y: Scalar | float) -> Scalar:
    y = x.like(y)
    if y.is_constant and y.known in (1, 2, 3, 4):
        return x if y.known == 1 else power(x, y.known - 1) * x
    return x.apply("math.powf", y)
