"""Lays out the constants of a module, each content once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.deferred import is_deferred
from torchlin_schedule.graph.elements import LINE_BYTES
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import round_up
from torchlin_schedule.graph.plan import Function, PackFunction, Weights, constants_of

#: The bytes of a constant that are hashed, so that only likely twins are compared in full.
_SAMPLES = 256


def place_weights(functions: Sequence[Function]) -> Weights:
    offsets: dict[Buffer, int] = {}
    alike: dict[tuple[int, bytes], list[tuple[Array, int]]] = {}
    end = 0
    for buffer in constants_of(functions):
        if buffer.array is None or is_deferred(buffer.array):
            continue
        data = buffer.array.view(np.uint8)
        odd_step = (data.size // _SAMPLES) | 1
        known = alike.setdefault((data.size, data[::odd_step].tobytes()), [])
        twin = next((each for each in known if np.array_equal(each[0], data)), None)
        if twin is None:
            known.append(twin := (data, end))
            end += round_up(max(data.size, 1), LINE_BYTES)
        buffer.array = twin[0].view(buffer.array.dtype)  # This frees its own copy.
        offsets[buffer] = twin[1]
    for function in functions:
        if isinstance(function, PackFunction):
            offsets |= {buffer: end + place for buffer, place in function.places.items()}
    return Weights(offsets, end)
