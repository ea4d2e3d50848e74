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
