"""An ONNX model that is compiled once if it can be, and otherwise for the inputs that it gets.

A call takes the most general version that compiles:

    as declared            if the file gives the rank of each input
    for the call's ranks   with dynamic sizes
    for the call's sizes   if a rank depends on them, and for the values of as few inputs as will do
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchlin import api
from torchlin.compiler.fingerprints import file_stamp
from torchlin.errors import InputError, LoweringError, ModelError
from torchlin.frontends.onnx.file import element_type, quoted, text
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.types import Fixed, Typed, tensor_kind, true_inputs
from torchlin.system.locks import Mutex
from torchlin_conversion.builders.tensor import FOLD_LIMIT

_KEPT_VARIANTS = 64
#: The values of the inputs by name, in the graph's order. Tensors are arrays.
Feeds = Mapping[str, Any]


class _Variant(NamedTuple):
    compiled: Callable[..., Any]
    #: The inputs whose values are compiled in.
    fixed: tuple[str, ...] = ()


def _shapes(value: Any) -> Hashable:
    if isinstance(value, (list, tuple)):
        return tuple(map(_shapes, value))
    return None if value is None else np.shape(value)


def _is_complete(kind: pb.TypeProto) -> bool:
    """Tells whether ``kind`` fixes the rank of a call's value.

    As in ONNX Runtime, an input that is declared as a scalar takes any shape.
    """
    return len(kind.tensor_type.shape.dim) > 0 or kind.HasField("map_type")


def _ranks(value: Any) -> Hashable:
    if isinstance(value, (list, tuple)):
        return frozenset(map(np.ndim, value))
    return None if value is None else np.ndim(value)


def _general_example(kind: pb.TypeProto, value: Any) -> Any:
    """Stands for all values of ``kind`` with the ranks of ``value``, or else gives just that."""
    if _is_complete(kind):
        return Typed(kind)
    if kind.HasField("tensor_type"):
        return Typed(tensor_kind(kind.tensor_type.elem_type, [None] * value.ndim))
    if kind.HasField("optional_type") and value is not None:
        return _general_example(kind.optional_type.elem_type, value)
    if isinstance(value, (list, tuple)) and len(ranks := set(map(np.ndim, value))) == 1:
        code = kind.sequence_type.elem_type.tensor_type.elem_type
        general = pb.TypeProto()
        general.sequence_type.elem_type.CopyFrom(tensor_kind(code, [None] * ranks.pop()))
        return Typed(general)
    return value


class Variants:
    """The compiled versions of ``model``, whose ``graph`` need not hold the weights.

    ``options`` are those of ``compile``. ``presets`` are examples for every compile.
    """

    def __init__(
        self,
        model: pb.ModelProto | Path,
        graph: pb.GraphProto,
        options: Mapping[str, Any],
        presets: Mapping[str, Fixed | Typed] | None = None,
    ) -> None:
        self._model = model
        self._stamp = file_stamp(model)
        self._options = options
        self._presets = dict(presets or {})
        self._kinds = {text(value.name): value.type for value in graph.input}
        self._open = [name for name, kind in self._kinds.items() if not _is_complete(kind)]
        self._compiling = Mutex()
        #: By the inputs' names and ranks. None where that is too little to compile.
        self._general: dict[Hashable, _Variant | None] = {}
        self._special: dict[Hashable, _Variant] = {}
        #: The inputs whose values have had to be compiled in.
        self.fixed: list[str] = []
        #: The model as it is declared, if that compiles.
        self.declared = self._compile_as_declared(graph)

    def run(self, feeds: Feeds) -> tuple[Any, ...]:
        """Gives all outputs. An input that has an initializer may be among ``feeds``."""
        form = (*feeds, *[_ranks(feeds.get(name)) for name in self._open])
        variant = self._general.get(form) or self._compiling.run(self._variant, form, feeds)
        if variant.fixed:
            feeds = {name: x for name, x in feeds.items() if name not in variant.fixed}
        results = variant.compiled(*feeds.values())
        return results if type(results) is tuple else (results,)

    def _compile_as_declared(self, graph: pb.GraphProto) -> Any:
        kinds = {text(value.name): value.type for value in true_inputs(graph)}
        if not all(x.tensor_type.HasField("shape") or _is_complete(x) for x in kinds.values()):
            return None
        form = (*kinds, *(0 if name in kinds else None for name in self._open))
        try:
            compiled = self._compile({})
        except LoweringError as error:
            if not any(refused.runtime_inputs for refused in error.refused):
                raise
            compiled = None
        self._general[form] = compiled and _Variant(compiled)
        return compiled

    def _compile(self, examples: Feeds) -> Any:
        if file_stamp(self._model) != self._stamp:
            raise ModelError(
                f"these inputs need another compile, but {quoted(str(self._model))} has changed "
                "or is gone: keep the file, or pass its bytes"
            )
        return api.compile(self._model, kwargs={**self._presets, **examples}, **self._options)

    def _variant(self, form: Hashable, feeds: Feeds) -> _Variant:
        if form not in self._general:
            self._general[form] = self._for_ranks(feeds)
        return self._general[form] or self._for_sizes(feeds)

    def _for_ranks(self, feeds: Feeds) -> _Variant | None:
        examples = {name: _general_example(self._kinds[name], x) for name, x in feeds.items()}
        if not all(x is None or isinstance(x, Typed) for x in examples.values()):
            return None
        try:
            return _Variant(self._compile(examples))
        except (LoweringError, ModelError):
            return None  # If the sizes do not help, the same refusal follows.

    def _key(self, feeds: Feeds) -> Hashable:
        values = [(x.dtype, x.tobytes()) for name, x in feeds.items() if name in self.fixed]
        return *feeds, *self.fixed, _shapes(list(feeds.values())), *values

    def _for_sizes(self, feeds: Feeds) -> _Variant:
        if (found := self._special.get(self._key(feeds))) is not None:
            return found
        try:
            compiled = self._compile(self._examples(feeds, self.fixed))
        except LoweringError as error:
            self.fixed = self._fewest_to_fix(feeds, error)
            compiled = self._compile(self._examples(feeds, self.fixed))
        if len(self._special) >= _KEPT_VARIANTS:
            del self._special[next(iter(self._special))]
        found = self._special[self._key(feeds)] = _Variant(compiled, tuple(self.fixed))
        return found

    def _examples(self, feeds: Feeds, fixed: list[str]) -> Feeds:
        return {name: self._example(name, x, name in fixed) for name, x in feeds.items()}

    def _example(self, name: str, value: Any, is_fixed: bool) -> Any:
        kind = self._kinds[name]
        if kind.HasField("tensor_type") and not _is_complete(kind) and not is_fixed:
            return Typed(tensor_kind(kind.tensor_type.elem_type, value.shape))
        if not is_fixed:
            return value
        dtype = element_type(kind.tensor_type.elem_type, f"input {quoted(name)}")
        if value.dtype != dtype.numpy:
            raise InputError(f"input {quoted(name)} must be {dtype.name}, not {value.dtype}")
        return Fixed(value.copy())

    def _refusal(self, feeds: Feeds, fixed: list[str]) -> LoweringError | None:
        try:
            api.lower(self._model, kwargs={**self._presets, **self._examples(feeds, fixed)})
        except LoweringError as error:
            return error
        return None

    def _fewest_to_fix(self, feeds: Feeds, error: LoweringError | None) -> list[str]:
        tensors = (name for name in feeds if self._kinds[name].HasField("tensor_type"))
        small = {name for name in tensors if feeds[name].size <= FOLD_LIMIT}
        fixed = list(self.fixed)
        while error is not None:
            free = [name for name in feeds if name not in fixed]
            behind = {free[n] for refused in error.refused for n in refused.runtime_inputs} & small
            if not behind:
                raise error
            fixed += [name for name in free if name in behind]
            error = self._refusal(feeds, fixed)
        for name in fixed[len(self.fixed) :]:
            fewer = [other for other in fixed if other != name]
            fixed = fewer if self._refusal(feeds, fewer) is None else fixed
        return fixed
