"""Lays out the constants of a module, each content once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.elements import LINE_BYTES
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import round_up
from torchlin_schedule.graph.plan import Function, Weights, slots_in

#: The bytes of a constant that are hashed, so that only likely twins are compared in full.
_SAMPLES = 256


def _bytes(value: object) -> int:
    return value.array.nbytes if isinstance(value, Buffer) and value.array is not None else 0


def place_weights(functions: Sequence[Function]) -> Weights:
    """Places the constants in the order of their use, so a prefetch past one starts on the next.

    A step's small constants come first, since it does not fetch those ahead itself.
    """
    offsets: dict[Buffer, int] = {}
    alike: dict[tuple[int, bytes], list[tuple[Array, int]]] = {}
    end = 0
    for function in functions:
        used = [x for item in function.body.walk() for x in sorted(item.uses(), key=_bytes)]
        used += [x for body in function.body.nested() for x in body.results]
        for buffer in slots_in(*(x for x in reversed(used) if isinstance(x, Buffer))):
            if not isinstance(buffer, Buffer) or buffer.array is None or buffer in offsets:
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
    return Weights(offsets, end)
