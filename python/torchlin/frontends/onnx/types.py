"""ONNX's types as Torch types, and the types of a model's inputs once examples have fixed them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import element_type, quoted, text
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.maps import map_keys
from torchlin_conversion.torch_types import ONNX_DTYPES, TensorType, can_spell
from torchlin_ir.constants import Array
from torchlin_ir.size import MAX_SIZE

#: Exporters write these for any size that they do not know, so they do not name one size.
_ANONYMOUS = {"?", "*", "None", "-1"}
_NOT_GIVEN = object()


@dataclass(frozen=True)
class Typed:
    """In place of an example: the input has this type, whatever the file declares."""

    kind: pb.TypeProto


@dataclass(frozen=True)
class Fixed:
    """In place of an example: the input, or the initializer, is this constant."""

    array: Array


def _sizes(kind: pb.TypeProto) -> list[int | str] | None:
    """Each size as a number, a name or "". None if the rank is unknown."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value
        if dim.HasField("dim_value") and 0 <= dim.dim_value <= MAX_SIZE
        else ""
        if dim.dim_param in _ANONYMOUS
        else text(dim.dim_param)
        for dim in kind.tensor_type.shape.dim
    ]


def tensor_kind(code: int, sizes: Sequence[int | str | None] | None) -> pb.TypeProto:
    kind = pb.TypeProto()
    kind.tensor_type.elem_type = code
    if sizes is not None:
        kind.tensor_type.shape.SetInParent()
    for size in sizes or ():
        dim = kind.tensor_type.shape.dim.add()
        if isinstance(size, str):
            dim.dim_param = size
        elif size is not None:
            dim.dim_value = size
    return kind


def _tensor(code: int, sizes: Sequence[int | str] | None) -> str:
    shape = None if sizes is None else tuple(n if isinstance(n, int) else None for n in sizes)
    return TensorType(shape, ONNX_DTYPES[code].short if code in ONNX_DTYPES else None).torch


def torch_type(kind: pb.TypeProto) -> str:
    """The type as the Torch dialect writes it, without its ``!torch.``."""
    if kind.HasField("sequence_type"):
        return f"list<{torch_type(kind.sequence_type.elem_type)}>"
    if kind.HasField("optional_type"):
        return f"optional<{torch_type(kind.optional_type.elem_type)}>"
    return _tensor(kind.tensor_type.elem_type, _sizes(kind))


def without_sizes(kind: pb.TypeProto, keep_rank: bool = False) -> pb.TypeProto:
    """What can be trusted of a type that may be stale, or may change in a loop."""
    if not kind.HasField("tensor_type"):
        return kind
    sizes = _sizes(kind) if keep_rank else None
    shape = None if sizes is None else [None] * len(sizes)
    return tensor_kind(kind.tensor_type.elem_type, shape)


class Input:
    """An input. An example fixes its sizes, a sequence's length, and an optional's presence."""

    def __init__(self, graph: pb.GraphProto, declared: pb.ValueInfoProto, example: Any) -> None:
        self.name = declared.name
        self.example: Any = _NOT_GIVEN if isinstance(example, Typed) else example
        #: The type for ONNX's inference.
        self.kind = pb.TypeProto()
        self.kind.CopyFrom(example.kind if isinstance(example, Typed) else declared.type)
        #: A map is compiled as one row, with a column for each of these.
        self.keys = map_keys(graph, self.name) if self.kind.HasField("map_type") else None
        if self.keys is not None:
            code = self.kind.map_type.value_type.tensor_type.elem_type
            self.kind = tensor_kind(code, [1, len(self.keys)])
            self.example = _NOT_GIVEN

    @property
    def size_names(self) -> list[str]:
        return [size if isinstance(size, str) else "" for size in _sizes(self.kind) or ()]

    @property
    def unspelled_dtype(self) -> str | None:
        """The name of the element type, if the Torch type has no way to say it."""
        dtype = ONNX_DTYPES.get(self.kind.tensor_type.elem_type)
        return None if dtype is None or can_spell(dtype.short) else dtype.name

    def symbols(self) -> dict[str, int]:
        """The named sizes to which the example gives a value."""
        if self.example is _NOT_GIVEN or not self.size_names:
            return {}
        pairs = zip(self.size_names, np.shape(self.example), strict=False)
        return {name: size for name, size in pairs if name}

    def resolve(self, symbols: Mapping[str, int]) -> str:
        """Fixes the sizes that are known, and gives the Torch type."""
        if self.kind.HasField("tensor_type"):
            shape = self._shape(self.kind, self.example)
            sizes = [symbols.get(n, n) if isinstance(n, str) else n for n in shape]
            code = self.kind.tensor_type.elem_type
            self.kind = tensor_kind(code, [None if n == "" else n for n in sizes])
        return self._torch_type(self.kind, self.example)

    def _torch_type(self, kind: pb.TypeProto, example: Any) -> str:
        given = example is not _NOT_GIVEN
        if kind.HasField("optional_type"):
            if example is None:
                return "none"
            inner = self._torch_type(kind.optional_type.elem_type, example)
            return inner if given else f"optional<{inner}>"
        if kind.HasField("sequence_type") and kind.sequence_type.elem_type.HasField("tensor_type"):
            item = kind.sequence_type.elem_type
            if not given:
                return f"list<{self._torch_type(item, example)}>"
            if not isinstance(example, (list, tuple)):
                raise ModelError(f"input {quoted(self.name)} is a sequence: give a list of arrays")
            # The shape that is declared for the items is often that of just one of them.
            items = (self._torch_type(without_sizes(item), each) for each in example)
            return f"tuple<{', '.join(items)}>"
        return _tensor(kind.tensor_type.elem_type, self._shape(kind, example))

    def _shape(self, kind: pb.TypeProto, example: Any) -> list[int | str]:
        what = f"input {quoted(self.name)}"
        if not kind.HasField("tensor_type"):
            found = (kind.WhichOneof("value") or "missing type").replace("_", " ")
            raise ModelError(f"{what} has a {found}, which is not supported")
        element_type(kind.tensor_type.elem_type, what)
        sizes = _sizes(kind)
        if example is _NOT_GIVEN:
            if sizes is None:
                raise ModelError(
                    f"{what} has no declared rank: give an example in args, or --shape"
                )
            return sizes
        shape = list(np.shape(example))
        if example is None or (
            sizes is not None
            and (
                len(sizes) != len(shape)
                or any(isinstance(a, int) and a != b for a, b in zip(sizes, shape, strict=True))
            )
        ):
            declared = ", ".join(str(n) if isinstance(n, int) else "?" for n in sizes or ())
            found = "is None" if example is None else f"has the shape {shape}"
            raise ModelError(f"{what} has the shape [{declared}], but its example {found}")
        return list(shape)


def true_inputs(graph: pb.GraphProto) -> list[pb.ValueInfoProto]:
    """The inputs that have no initializer."""
    stored = {tensor.name for tensor in graph.initializer}
    stored.update(tensor.values.name for tensor in graph.sparse_initializer)
    return [value for value in graph.input if value.name not in stored]


def model_inputs(graph: pb.GraphProto, args: Sequence[Any] | Mapping[str, Any]) -> list[Input]:
    """An input that has an initializer is a constant, unless ``args`` names it."""
    names = [text(value.name) for value in true_inputs(graph)]
    if not isinstance(args, Mapping):
        if len(args) not in (0, len(names)):
            listed = ", ".join(map(quoted, names[:20]))
            raise ModelError(f"the model takes {len(names)} inputs ({listed}), not {len(args)}")
        args = dict(zip(names, args, strict=False))
    declared = {text(value.name): value for value in graph.input}
    if len(declared) != len(graph.input):
        raise ModelError("two inputs of the model have the same name")
    fixed = fixed_inputs(args)
    for name in args:
        if name not in declared and name not in fixed:
            listed = ", ".join(map(quoted, names[:20]))
            raise ModelError(f"the model has no input {quoted(name)}; it has {listed or 'none'}")
    wanted = {name for name in (*names, *args) if name not in fixed}
    return [
        Input(graph, value, args.get(name, _NOT_GIVEN))
        for name, value in declared.items()
        if name in wanted
    ]


def fixed_inputs(args: Sequence[Any] | Mapping[str, Any]) -> dict[str, Array]:
    """The constants that ``args`` puts in the place of inputs or initializers."""
    named = args.items() if isinstance(args, Mapping) else ()
    return {name: x.array for name, x in named if isinstance(x, Fixed)}
