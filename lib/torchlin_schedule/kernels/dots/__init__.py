"""The ways to multiply: register tiles, and the packing of their weights."""

from __future__ import annotations

from torchlin_schedule.kernels.dots.dot import Dot
from torchlin_schedule.kernels.dots.float_dot import Fma
from torchlin_schedule.kernels.dots.integer_dot import Pmaddubsw, Vnni, WideningBytes
from torchlin_schedule.kernels.dots.neon_dot import Sdot
from torchlin_schedule.machine import Machine

#: The fastest first.
DOTS: list[Dot] = [Vnni(), Pmaddubsw(), Sdot(), WideningBytes(), Fma()]


def choose_dot(machine: Machine, element: str) -> Dot:
    """For a left operand of the type ``element``."""
    return next(dot for dot in DOTS if dot.takes == element and dot.runs_on(machine))
