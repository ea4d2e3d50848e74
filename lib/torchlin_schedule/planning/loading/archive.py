"""Turns the weights of an archive into deferred constants, and what is made of them into a plan."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_ir import abi
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.modules import archived
from torchlin_schedule.graph.elements import LINE_BYTES
from torchlin_schedule.graph.expression import Buffer, Load, constant, load, new_tensor
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import View, round_up
from torchlin_schedule.graph.plan import Body, Function, PackFunction, Plan, Port, constants_of
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.planning.loading import recording
from torchlin_schedule.planning.loading.arrays import RecordedArray, Recorder
from torchlin_schedule.planning.values import Lazy


def _sample(given: Array | None, dtype: DType, size: int) -> Array:
    """Gives a weight's values, or else ordinary ones: floats near 1, and any bits for the rest."""
    if given is not None:
        return np.ascontiguousarray(given).reshape(-1).view(dtype.numpy)
    random = np.random.default_rng(0)
    if dtype.is_integer:
        return np.frombuffer(random.bytes(size * dtype.numpy.itemsize), dtype.numpy)
    return (0.5 + random.random(size, np.float32)).astype(dtype.numpy)


class ArchivedWeights:
    """``samples`` has the values of weights by name, as far as they are known."""

    def __init__(self, module: ir.Operation, plan: Plan, samples: Mapping[str, Array]) -> None:
        self._recorder = Recorder(plan)
        self._inputs: list[Buffer] = []
        #: By the attribute that names each in the module.
        self.constants: dict[ir.Attribute, Load] = {}
        for name, attribute, kind in archived(module):
            dtype = stored_as(str(kind.element_type))
            size = math.prod(kind.shape)
            if not size:
                self.constants[attribute] = constant(np.zeros(kind.shape, dtype.numpy))
                continue
            given = load(Buffer(dtype.storage, size, name=name), View.dense([size]))
            self._inputs.append(given.buffer)
            sample = functools.partial(_sample, samples.get(name), dtype, size)
            flat: Array = RecordedArray(self._recorder, Lazy((size,), given), dtype.numpy, sample)  # type: ignore[assignment]
            self.constants[attribute] = load(Buffer.constant(flat), View.dense(kind.shape))

    def defer(self, array: Array) -> Any:
        """Leaves all further work on a constant of the module to the load."""
        own = Lazy(array.shape, constant(array))
        copy = recording.reinterpreted(self._recorder.plan, own, own.expr.element, array.shape)
        return RecordedArray(self._recorder, copy, array.dtype, lambda: array)

    def _written(self, array: RecordedArray, written: set[Buffer]) -> Buffer:
        """Finds the buffer that steps fill with ``array``. An unchanged weight is copied."""
        plan = self._recorder.plan
        stored = recording.dense(plan, array.lazy)
        if stored.buffer not in written:
            out = new_tensor(stored.element, stored.view)
            plan.add(elementwise_step("copy", [Store(stored, out)]))
            stored = array.lazy.become(out)
            written.add(out.buffer)
        return stored.buffer

    def pack_function(self, functions: Sequence[Function]) -> PackFunction | None:
        """Plans the function that makes all deferred constants of ``functions``, in their order."""
        items = self._recorder.plan.items
        written = {x for item in items for x in item.defines() if isinstance(x, Buffer)}
        places: dict[Buffer, int] = {}
        made: list[Buffer] = []
        end = 0
        for buffer in constants_of(functions):
            if isinstance(buffer.array, RecordedArray):
                if (source := self._written(buffer.array, written)) not in places:
                    places[source] = end
                    made.append(source)
                    end += round_up(int(buffer.bytes), LINE_BYTES)
                places[buffer] = places[source]
        if not made and not self._inputs:
            return None
        inputs = [Port(x, (x.size,)) for x in self._inputs]
        body = Body([], items, [*made])
        return PackFunction(
            abi.PACK_FUNCTION, body, inputs, [], {}, aliases=made, places=places, size=end
        )
