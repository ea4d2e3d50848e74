"""Converts the arguments and results of a function.

Linalg's types say less than the model's, so what is lost goes into attributes of the argument or
result: ``torchlin.dtype`` holds an element type that the MLIR type does not imply. From the front
ends, ``torchlin.name`` holds its name and ``torchlin.sizes`` a name for each dynamic size.

An ONNX sequence or optional becomes several tensors, as ``containers.Form`` lays it out. The
function's ``torchlin.interface`` then says how to put them together again. A map comes as one row,
with a column for each of its ``torchlin.keys``.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.containers import Form, Item, Maps
from torchlin_conversion.builders.extents import admit
from torchlin_conversion.builders.state import as_state
from torchlin_conversion.builders.tensor import Tensor, require_static_sizes, shape_of
from torchlin_conversion.torch_types import (
    SCALAR_TYPES,
    container_of,
    is_torch_type,
    tensor_type_of,
)
from torchlin_ir import emit
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.errors import Refusal
from torchlin_ir.names import NAME_CONTRADICTED, STATE
from torchlin_ir.scalar import Scalar, equal
from torchlin_ir.size import Dim, Size


def builtin_type(kind: ir.Type) -> ir.Type | None:
    """The type that stands for ``kind`` in Linalg, or None if ``kind`` does not say enough."""
    if not is_torch_type(kind):
        return kind
    if (scalar := SCALAR_TYPES.get(str(kind))) is not None:
        return emit.type_(scalar.storage)
    tensor = tensor_type_of(kind)
    if tensor is None or tensor.shape is None or tensor.element is None:
        return None
    shape = [emit.DYNAMIC if size is None else size for size in tensor.shape]
    return ir.RankedTensorType.get(shape, emit.type_(tensor.dtype.storage))


def wrap(value: ir.Value, kind: ir.Type | None = None) -> Any:
    """A builtin value as a rule sees it. ``kind`` is the Torch type that it stands for."""
    if isinstance(value.type, ir.RankedTensorType):
        tensor = None if kind is None else tensor_type_of(kind)
        dtype = stored_as(str(value.type.element_type)) if tensor is None else tensor.dtype
        return Tensor.wrap(_with_element(value, emit.type_(dtype.storage)), dtype)
    return Scalar(value, stored_as(str(value.type)))


def _with_element(value: ir.Value, element: ir.Type) -> ir.Value:
    """Other converters keep signs and 8-bit floats in their builtin types."""
    old = value.type.element_type
    if old == element:
        return value
    if getattr(old, "width", 0) != getattr(element, "width", None):
        raise Refusal(f"elements of {old} cannot be read as {element}")
    return emit.value("tensor.bitcast", ir.RankedTensorType.get(value.type.shape, element), value)


def unwrap(given: Any, kind: ir.Type) -> ir.Value:
    """What a rule gave, as a builtin value of type ``kind``."""
    if isinstance(given, ir.Value):
        value = given
    elif isinstance(given, Tensor) and isinstance(kind, ir.ShapedType):
        value = _with_element(given.value, kind.element_type)
    elif isinstance(given, (Scalar, Dim, int, float, complex)):
        return Scalar.of(given).to(stored_as(str(kind))).value
    else:
        raise Refusal(f"its result cannot have the type {kind}")
    if value.type == kind:
        return value
    if isinstance(kind, ir.RankedTensorType):
        sizes = zip(value.type.shape, kind.shape, strict=False)
        if kind.rank != value.type.rank or any(a != b and min(a, b) >= 0 for a, b in sizes):
            raise Refusal(f"the value is {value.type}, but is declared as {kind}")
        shape = given.shape if isinstance(given, Tensor) else shape_of(value)
        require_static_sizes(shape, kind.shape)
    return emit.value("tensor.cast", kind, value)


def _attributes(function: ir.Operation, key: str, count: int) -> list[dict[str, ir.Attribute]]:
    if key not in function.attributes:
        return [{} for _ in range(count)]
    return [{item.name: item.attr for item in each} for each in function.attributes[key]]


def _note_dtype(attributes: dict[str, ir.Attribute], dtype: DType) -> None:
    if stored_as(dtype.storage) is not dtype:
        attributes["torchlin.dtype"] = ir.StringAttr.get(dtype.name)


def _declared_form(kind: ir.Type, notes: dict[str, ir.Attribute]) -> Form:
    """The form of an input of an ONNX model. A tuple stands for a sequence of known length."""
    containers, tensors = container_of(kind)
    items = []
    for tensor in tensors:
        if tensor is None or tensor.shape is None:
            raise Refusal(f"an input needs a known rank, but has type {kind}")
        noted = notes.get("torchlin.dtype")
        items.append(
            Item(tensor.dtype if noted is None else DType.named(noted.value), tensor.shape)
        )
    optional = containers[:1] == ["optional"]
    inner = containers[optional:]
    if inner == ["tuple"]:
        return Form("list", tuple(items), optional)
    if len(items) == 1 and inner in ([], ["list"]):
        return Form("packed" if inner else "tensor", tuple(items), optional)
    if str(kind) == "!torch.none":
        return Form("none")
    raise Refusal(f"an input of type {kind} is not supported")


class _Ports:
    """The new inputs, or the new outputs, of a function."""

    def __init__(self, function: ir.Operation, key: str, count: int) -> None:
        self.old_notes = _attributes(function, key, count)
        self.notes: list[dict[str, ir.Attribute]] = []
        self.types: list[ir.Type] = []
        self.layout: list[dict[str, Any]] = []

    def add(self, position: int, kind: ir.Type, dtype: DType | None, suffix: str = "") -> None:
        notes = dict(self.old_notes[position])
        if suffix and "torchlin.name" in notes:
            notes["torchlin.name"] = ir.StringAttr.get(notes["torchlin.name"].value + suffix)
        if dtype is not None:
            _note_dtype(notes, dtype)
        self.notes.append(notes)
        self.types.append(kind)

    def describe(self, position: int, form: Form) -> None:
        name = self.old_notes[position].get("torchlin.name")
        self.layout.append(
            {
                "name": str(position) if name is None else name.value,
                "kind": form.kind,
                "optional": form.optional,
                "ports": len(form.parts),
                "shape": form.items[0].shape if form.kind == "packed" else None,
            }
        )


class Boundary:
    """One function, whose new arguments stand beside the old ones until ``finish``."""

    def __init__(self, function: ir.Operation, from_onnx: bool) -> None:
        self.function = function
        self.from_onnx = from_onnx
        self.block = function.regions[0].blocks[0]
        self.old_arguments = list(self.block.arguments)
        declared = function.attributes["function_type"].value
        self._declared_results = list(declared.results)
        self._inputs = _Ports(function, "arg_attrs", len(declared.inputs))
        self._outputs = _Ports(function, "res_attrs", len(declared.results))
        self._symbols: dict[str, Size] = {}

    def add_argument(self, position: int) -> Any:
        old, notes = self.old_arguments[position], self._inputs.old_notes[position]
        if self.from_onnx and is_torch_type(old.type) and str(old.type) not in SCALAR_TYPES:
            argument = self._add_form(position, _declared_form(old.type, notes))
        else:
            kind = builtin_type(old.type)
            if kind is None:
                raise Refusal(f"an input needs a known rank and element type, not {old.type}")
            value = self.block.add_argument(kind, old.location)
            if not is_torch_type(old.type):
                self._inputs.add(position, kind, None)
                old.replace_all_uses_with(value)
                return None
            argument = wrap(value, old.type)
            self._inputs.add(position, kind, argument.dtype)
        if "torchlin.sizes" in notes and isinstance(argument, Tensor):
            names = [name.value for name in notes["torchlin.sizes"]]
            if len(names) != argument.rank:
                raise Refusal("torchlin.sizes needs one name for each axis")
            argument.shape = tuple(map(self._named_size, names, argument.shape))
        if isinstance(argument, Tensor):
            admit(argument.shape)
        return as_state(argument) if STATE in notes and isinstance(argument, Tensor) else argument

    def _add_form(self, position: int, form: Form) -> Any:
        tensors = []
        for suffix, item in form.parts:
            shape = [emit.DYNAMIC if size is None else size for size in item.shape]
            kind = ir.RankedTensorType.get(shape, emit.type_(item.dtype.storage))
            value = self.block.add_argument(kind, self.old_arguments[position].location)
            self._inputs.add(position, kind, item.dtype, suffix)
            tensors.append(Tensor.wrap(value, item.dtype))
            if form.kind != "tensor" or form.optional:
                admit(tensors[-1].shape)
        self._inputs.describe(position, form)
        if (keys := self._inputs.old_notes[position].get("torchlin.keys")) is not None:
            self._inputs.layout[-1] |= {"kind": "map", "keys": json.loads(keys.value)}
        return form.restore(iter(tensors))

    def _named_size(self, name: str, size: Size) -> Size:
        if not name or not isinstance(size, Dim):
            return size
        first = self._symbols.setdefault(name, size)
        require(equal(first, size), f"{NAME_CONTRADICTED} '{name}'")
        return first

    def emit_return(self, results: Sequence[Any]) -> None:
        values = []
        first, self._outputs = self._outputs, _Ports(self.function, "res_attrs", len(results))
        for position, (result, declared) in enumerate(
            zip(results, self._declared_results, strict=True)
        ):
            for suffix, value, dtype in self._returned(position, result, declared):
                self._outputs.add(position, value.type, dtype, suffix)
                values.append(value)
        if first.types:  # Another block has returned.
            if len(first.types) != len(values):
                raise Refusal("it gives another number of results than an earlier return")
            self._outputs, values = first, list(map(unwrap, values, first.types))
        emit.op("func.return", values)

    def _returned(
        self, position: int, result: Any, declared: ir.Type
    ) -> list[tuple[str, ir.Value, DType | None]]:
        if isinstance(result, ir.Value):
            return [("", result, None)]
        if isinstance(result, (Scalar, Dim, int, float, complex)):
            return [("", Scalar.of(result).value, Scalar.of(result).dtype)]
        if self.from_onnx:
            if isinstance(result, Maps):
                self._outputs.describe(position, Form.of(result.values))
                self._outputs.layout[-1] |= {"kind": "maps", "keys": result.keys}
                return [("", result.values.value, result.values.dtype)]
            form = Form.of(result)
            self._outputs.describe(position, form)
            parts = zip(form.parts, form.flatten(result), strict=True)
            return [(suffix, x.value, x.dtype) for (suffix, _), x in parts]
        if result is None:
            return []
        if not isinstance(result, Tensor):
            raise Refusal(f"a result of type {declared} is not supported")
        kind = builtin_type(declared)
        return [("", result.value if kind is None else unwrap(result, kind), result.dtype)]

    def finish(self, has_torch_ops: bool = False) -> None:
        """The notes of the Torch dialect stay only for ops that a later pass is to convert."""
        for _ in self.old_arguments:
            self.block.erase_argument(0)
        attributes, inputs, outputs = self.function.attributes, self._inputs, self._outputs
        kind = ir.FunctionType.get(inputs.types, outputs.types)
        attributes["function_type"] = ir.TypeAttr.get(kind)
        for key, each in ("arg_attrs", inputs.notes), ("res_attrs", outputs.notes):
            if any(each):
                attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(item) for item in each])
            elif key in attributes:
                del attributes[key]
        for name in [name for name in attributes if name.startswith("torch.")]:
            if not has_torch_ops:
                del attributes[name]
        if any(x["kind"] != "tensor" or x["optional"] for x in inputs.layout + outputs.layout):
            layout = {"onnx": {"inputs": inputs.layout, "outputs": outputs.layout}}
            attributes["torchlin.interface"] = ir.StringAttr.get(json.dumps(layout))
