"""A deferred array: NumPy's methods and functions, as far as the packing of weights uses them.

Each primitive does two things. It extends the plan of the load, and it keeps the same call in
NumPy, which gives a sample if one is asked for. Equal calls give one array, so weights that several
kernels pack alike are packed once.
"""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import I64, DType, stored_as
from torchlin_schedule.graph.deferred import Deferred, sample_of, strided
from torchlin_schedule.graph.expression import Expr, Load, compact, constant, nodes, views
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Plan, here
from torchlin_schedule.graph.template import Template
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.loading import recording, scalars
from torchlin_schedule.planning.loading.functions import FUNCTIONS
from torchlin_schedule.planning.loading.recording import Sizes
from torchlin_schedule.planning.values import Lazy, sliced


@dataclass
class Recorder:
    """The plan of a load, and the arrays that have been made in it, by their calls."""

    plan: Plan
    made: dict[Hashable, Any] = field(default_factory=dict)


def _identity(x: Any) -> Hashable:
    if isinstance(x, RecordedArray):
        return id(x)
    return x.dtype, x.shape, x.strides, hashlib.sha256(compact(x).tobytes()).digest()


def _arguments(operands: Sequence[Any]) -> list[Expr]:
    return [Expr("argument", DType.of(x.dtype).storage, (), n) for n, x in enumerate(operands)]


class RecordedArray(Deferred, NDArrayOperatorsMixin):
    def __init__(
        self, recorder: Recorder, lazy: Lazy, dtype: Any, replay: Callable[[], Array]
    ) -> None:
        self.recorder = recorder
        self.lazy = lazy
        self.dtype = np.dtype(dtype)
        self.shape: Sizes = tuple(map(int, lazy.shape))
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.itemsize = self.dtype.itemsize
        self.nbytes = self.size * self.itemsize
        self._replay = replay

    def _derived(
        self,
        call: Hashable,
        operands: Sequence[Any],
        dtype: Any,
        planned: Callable[..., Lazy],
        like: Callable[..., Array],
    ) -> Any:
        """Records a call. ``planned`` takes the plan and the operands, ``like`` their samples."""
        made = self.recorder.made
        key = call, np.dtype(dtype), *map(_identity, operands)
        if key not in made:
            lazies = (
                x.lazy if isinstance(x, RecordedArray) else Lazy(x.shape, constant(x))
                for x in operands
            )

            def replay() -> Array:
                with np.errstate(all="ignore"):
                    return np.asarray(like(*map(sample_of, operands)))

            lazy = planned(self.recorder.plan, *lazies)
            made[key] = RecordedArray(self.recorder, lazy, dtype, replay)
        return made[key]

    def _mapped(
        self, body: Expr, operands: Sequence[Any], dtype: Any, like: Callable[..., Array]
    ) -> Any:
        shape = np.broadcast_shapes(*(x.shape for x in operands))

        def planned(plan: Plan, *lazies: Lazy) -> Lazy:
            return recording.elementwise(plan, body, lazies, shape)

        return self._derived(Template(body).key, operands, dtype, planned, like)

    # What a deferred array has beyond NumPy

    def sample(self) -> Array:
        return self._replay()

    def require(self, message: str) -> None:
        if (key := ("check", id(self))) not in self.recorder.made:
            self.recorder.made[key] = message
            recording.check(self.recorder.plan, self.all().lazy, message)

    def in_memory(self) -> Any:
        def planned(plan: Plan, x: Lazy) -> Lazy:
            return Lazy(x.shape, recording.dense(plan, x))

        stored = self._derived("dense", [self], self.dtype, planned, np.asarray)
        stored._replay = functools.cache(stored._replay)  # Many arrays may come from this one.
        return stored

    def through(self, view: View) -> Any:
        def planned(plan: Plan, x: Lazy) -> Lazy:
            return Lazy(view.shape, recording.dense(plan, x).through(view))

        return self._derived(
            view, [self], self.dtype, planned, lambda x: strided(np.ascontiguousarray(x), view)
        )

    def is_same(self, other: Any) -> bool:
        both = [x.lazy.expr for x in (self, other) if isinstance(x, RecordedArray)]
        places = [(x.buffer, x.view) for x in both if isinstance(x, Load)]
        return len(places) == 2 and places[0] == places[1]

    def computed(self, step: Expr, operands: Sequence[Any], like: Callable[..., Array]) -> Any:
        if step.op == "extract":
            return self.gathered(operands[0], operands[1:], like)
        body = Expr(step.op, step.element, tuple(_arguments(operands)), step.detail)
        return self._mapped(body, operands, stored_as(step.element).numpy, like)

    def gathered(self, table: Any, indices: Sequence[Any], like: Callable[..., Array]) -> Any:
        shape = np.broadcast_shapes(*(x.shape for x in indices))

        def planned(plan: Plan, source: Lazy, *places: Lazy) -> Lazy:
            return recording.gathered(plan, source, places, shape)

        return self._derived("gather", [table, *indices], table.dtype, planned, like)

    # Views

    @property
    def strides(self) -> Sizes:
        """Those of a row-major array, but 0 along a broadcast."""
        expr = self.lazy.expr
        is_plain = not self.lazy.reduction and all(x.op != "extract" for x in nodes(expr))
        return tuple(
            0
            if is_plain and not any(view.varies(n) for view in views(expr))
            else self.itemsize * math.prod(self.shape[n + 1 :])
            for n in range(self.ndim)
        )

    def reshape(self, *sizes: Any) -> Any:
        wanted = sizes[0] if len(sizes) == 1 else sizes
        shape = np.broadcast_to(False, self.shape).reshape(wanted).shape
        if shape == self.shape:
            return self
        planned = functools.partial(fusion.rearranged, shape=shape)
        return self._derived(
            ("shape", shape), [self], self.dtype, planned, lambda x: x.reshape(shape)
        )

    def transpose(self, *axes: Any) -> Any:
        order = normalize_axis_tuple(axes[0] if len(axes) == 1 else axes, self.ndim)
        if order == tuple(range(self.ndim)):
            return self
        planned = functools.partial(recording.transposed, order=order)
        return self._derived(
            ("order", order), [self], self.dtype, planned, lambda x: x.transpose(order)
        )

    def swapaxes(self, first: int, second: int) -> Any:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    @property
    def T(self) -> Any:
        return self.transpose(range(self.ndim)[::-1])

    def broadcast_to(self, shape: Sizes) -> Any:
        if shape == self.shape:
            return self

        def planned(plan: Plan, x: Lazy) -> Lazy:
            return recording.elementwise(plan, _arguments([self])[0], [x], shape)

        return self._derived(
            ("broadcast", shape), [self], self.dtype, planned, lambda x: np.broadcast_to(x, shape)
        )

    def _sliced(self, ranges: tuple[range, ...]) -> Any:
        shape = tuple(map(len, ranges))
        if shape == self.shape:
            return self
        if 0 in shape:
            return np.empty(shape, self.dtype)
        starts, steps = [x.start for x in ranges], [x.step for x in ranges]
        slices = tuple(slice(x.start, x.stop, x.step) for x in ranges)

        def planned(plan: Plan, x: Lazy) -> Lazy:
            return Lazy(shape, sliced(plan, x, starts, shape, steps))

        return self._derived(ranges, [self], self.dtype, planned, lambda x: x[slices])

    def __getitem__(self, index: Any) -> Any:
        """Takes integers, rising slices, ``...`` and ``None``."""
        index = index if isinstance(index, tuple) else (index,)
        given = [x for x in index if x is not None]
        gap = given.index(...) if ... in given else len(given)
        rest = [slice(None)] * (self.ndim - len(given) + (... in given))
        ranges = (
            range(size)[x if isinstance(x, slice) else slice(x % size, x % size + 1)]
            for x, size in zip([*given[:gap], *rest, *given[gap + 1 :]], self.shape, strict=True)
        )
        shape = np.broadcast_to(False, self.shape)[index].shape
        return self._sliced(tuple(ranges)).reshape(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))

    # New values

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if self.dtype == dtype:
            return self
        body = scalars.converted(_arguments([self])[0], DType.of(self.dtype), DType.of(dtype))
        return self._mapped(body, [self], dtype, lambda x: x.astype(dtype))

    def view(self, dtype: Any) -> Any:
        dtype = np.dtype(dtype)
        element = DType.of(dtype).storage

        def like(x: Array) -> Array:
            return (x if x.itemsize == dtype.itemsize else np.ascontiguousarray(x)).view(dtype)

        if dtype == self.dtype:
            return self
        if dtype.itemsize == self.itemsize:
            (x,) = _arguments([self])
            body = x if x.element == element else Expr("arith.bitcast", element, (x,))
            return self._mapped(body, [self], dtype, like)
        shape = (*self.shape[:-1], self.shape[-1] * self.itemsize // dtype.itemsize)
        planned = functools.partial(recording.reinterpreted, element=element, shape=shape)
        return self._derived("bytes", [self], dtype, planned, like)

    def __array_ufunc__(self, function: np.ufunc, method: str, *given: Any, **more: Any) -> Any:
        """Computes with 16-bit floats in f32. ``+=`` and its kin give a new array."""
        assert method == "__call__" and more.keys() <= {"out"}
        if function in FUNCTIONS:
            return FUNCTIONS[function](*given)
        common = DType.of(np.result_type(*(getattr(x, "dtype", x) for x in given))).accumulator
        operands = [
            (x if isinstance(x, RecordedArray) else np.asarray(x)).astype(common.numpy)
            for x in given
        ]
        body = scalars.applied(function, common, _arguments(operands))
        return self._mapped(
            body, operands, bool if body.element == "i1" else common.numpy, function
        )

    def select(self, condition: Any, *arms: Any) -> Any:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in arms))
        arrays = (x if isinstance(x, RecordedArray) else np.asarray(x) for x in arms)
        operands = [condition, *(x.astype(dtype) for x in arrays)]
        body = Expr("arith.select", DType.of(dtype).storage, tuple(_arguments(operands)))
        return self._mapped(body, operands, dtype, np.where)

    def clip(self, low: Any, high: Any = None) -> Any:
        raised = np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    def _reduced(self, function: np.ufunc, axis: Any, keepdims: bool) -> Any:
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        dtype = DType.of(self.dtype).accumulator
        dtype = I64 if dtype.kind == "uint" else dtype  # Kernels have no unsigned minimum.
        shape = tuple(1 if n in axes else size for n, size in enumerate(self.shape))
        x = self.astype(dtype.numpy)

        def planned(plan: Plan, terms: Lazy) -> Lazy:
            combiner = scalars.op_for(function, dtype)
            return fusion.reduced_along(plan, terms, combiner, sorted(axes), shape)

        def like(terms: Array) -> Array:
            return function.reduce(terms, axes, terms.dtype, keepdims=True)

        if shape != self.shape:
            x = self._derived((function, axes), [x], x.dtype, planned, like)
        return x if keepdims else x.reshape([s for n, s in enumerate(shape) if n not in axes])

    def sum(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        dtype = dtype or (self.dtype if DType.of(self.dtype).is_float else np.int64)
        return self.astype(dtype)._reduced(np.add, axis, keepdims)

    def max(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self._reduced(np.maximum, axis, keepdims)

    def min(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self._reduced(np.minimum, axis, keepdims)

    def all(self, axis: Any = None) -> Any:
        return self.astype(bool)._reduced(np.bitwise_and, axis, False)

    def any(self, axis: Any = None) -> Any:
        return self.astype(bool)._reduced(np.bitwise_or, axis, False)

    def concatenated(self, parts: Sequence[Any], axis: int) -> Any:
        """Joins ``parts``, of which it is one."""
        parts = [x for x in parts if x.size]
        if len(parts) == 1:
            return self
        axis %= self.ndim
        shape = (*self.shape[:axis], sum(x.shape[axis] for x in parts), *self.shape[axis + 1 :])

        def planned(plan: Plan, *lazies: Lazy) -> Lazy:
            return recording.concatenated(plan, lazies, axis, shape)

        return self._derived(
            ("concat", axis), parts, self.dtype, planned, lambda *xs: np.concatenate(xs, axis)
        )

    def compressed(self, mask: Any, rows: Any) -> Any:
        """Gives ``np.compress``, with room for all rows."""
        like = functools.partial(np.compress, axis=0)
        return self._derived(
            "compress", [rows, mask], rows.dtype, recording.compressed, lambda x, m: like(m, x)
        )

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return FUNCTIONS[function](*args, **kwargs)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError(f"{here()} needs values that come only when the model loads")

    def __bool__(self) -> bool:
        return bool(self.__array__())
