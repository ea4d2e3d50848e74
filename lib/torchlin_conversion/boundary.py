"""Converts the arguments and results of a function.

Linalg's types say less than the model's, so what is lost goes into attributes of the argument or
result: ``torchlin.dtype`` holds an element type that the MLIR type does not imply. From the front
ends, ``torchlin.name`` holds its name and ``torchlin.sizes`` a name for each dynamic size.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.torch_types import SCALAR_TYPES, is_torch_type, tensor_type_of
from torchlin_ir import emit
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.errors import Refusal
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
        return Tensor.wrap(value, None if tensor is None else tensor.dtype)
    return Scalar(value, stored_as(str(value.type)))


def _attributes(function: ir.Operation, key: str, count: int) -> list[dict[str, ir.Attribute]]:
    if key not in function.attributes:
        return [{} for _ in range(count)]
    return [{item.name: item.attr for item in each} for each in function.attributes[key]]


def _note_dtype(attributes: dict[str, ir.Attribute], dtype: DType) -> None:
    if stored_as(dtype.storage) is not dtype:
        attributes["torchlin.dtype"] = ir.StringAttr.get(dtype.name)


class Boundary:
    """One function, whose new arguments stand beside the old ones until ``finish``."""

    def __init__(self, function: ir.Operation) -> None:
        self.function = function
        self.block = function.regions[0].blocks[0]
        self.old_arguments = list(self.block.arguments)
        declared = function.attributes["function_type"].value
        self._declared_results = list(declared.results)
        self._inputs = _attributes(function, "arg_attrs", len(declared.inputs))
        self._outputs = _attributes(function, "res_attrs", len(declared.results))
        self._result_types: list[ir.Type] = []
        self._symbols: dict[str, Size] = {}

    def add_argument(self, position: int) -> Any:
        old, attributes = self.old_arguments[position], self._inputs[position]
        kind = builtin_type(old.type)
        if kind is None:
            raise Refusal(f"an input needs a known rank and element type, but has type {old.type}")
        value = self.block.add_argument(kind, old.location)
        if not is_torch_type(old.type):
            old.replace_all_uses_with(value)
            return None
        argument = wrap(value, old.type)
        _note_dtype(attributes, argument.dtype)
        if "torchlin.sizes" in attributes:
            names = [name.value for name in attributes["torchlin.sizes"]]
            argument.shape = tuple(map(self._named_size, names, argument.shape))
        return argument

    def _named_size(self, name: str, size: Size) -> Size:
        if not name or not isinstance(size, Dim):
            return size
        first = self._symbols.setdefault(name, size)
        require(equal(first, size), f"the inputs disagree on the size '{name}'")
        return first

    def emit_return(self, results: Sequence[Any], keep_declared: bool) -> None:
        values, outputs = [], []
        for result, declared, attributes in zip(
            results, self._declared_results, self._outputs, strict=True
        ):
            if result is None:
                continue
            if isinstance(result, ir.Value):
                values.append(result)
            elif isinstance(result, (list, tuple, str)):
                raise Refusal(f"a result of type {declared} is not supported")
            else:
                item = result if isinstance(result, Tensor) else Scalar.of(result)
                value = item.value
                kind = builtin_type(declared) if keep_declared else None
                if isinstance(item, Tensor) and kind is not None and kind != value.type:
                    value = emit.value("tensor.cast", kind, value)
                values.append(value)
                _note_dtype(attributes, item.dtype)
            outputs.append(attributes)
        emit.op("func.return", values)
        self._result_types, self._outputs = [value.type for value in values], outputs

    def finish(self) -> None:
        for _ in self.old_arguments:
            self.block.erase_argument(0)
        attributes = self.function.attributes
        kind = ir.FunctionType.get([a.type for a in self.block.arguments], self._result_types)
        attributes["function_type"] = ir.TypeAttr.get(kind)
        for key, each in ("arg_attrs", self._inputs), ("res_attrs", self._outputs):
            if any(each):
                attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(item) for item in each])
            elif key in attributes:
                del attributes[key]
        for name in [name for name in attributes if name.startswith("torch.")]:
            del attributes[name]
