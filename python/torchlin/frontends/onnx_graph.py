"""Imports an ONNX graph as ``torch.operator "onnx.*"`` ops.

The IR has the form that torch-mlir's importer writes, and in addition keeps each node's domain,
unknown ranks, every element type, and the names of inputs and sizes. Weights stay where they are:
in the protobuf, or mapped from their external file.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin_conversion.torch_types import ONNX_DTYPES
from torchlin_ir import constants, emit
from torchlin_ir.dtypes import DType

_Kind = onnx_ir.AttributeType


def _dtype(code: int) -> DType:
    if code not in ONNX_DTYPES:
        raise ModelError(f"the element type {onnx_ir.DataType(code).name} is not supported")
    return ONNX_DTYPES[code]


def _torch_type(value: onnx_ir.Value) -> ir.Type:
    if not isinstance(value.type, onnx_ir.TensorType) or value.dtype not in ONNX_DTYPES:
        return emit.type_("!torch.vtensor")
    sizes = "*"
    if value.shape is not None:
        words = (str(n) if isinstance(n, int) and n >= 0 else "?" for n in value.shape)
        sizes = f"[{','.join(words)}]"
    return emit.type_(f"!torch.vtensor<{sizes},{_dtype(value.dtype).short}>")


def _signed(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signed(64), number)


def _elements(tensor: Any) -> ir.Attribute:
    return constants.to_attribute(tensor.numpy(), emit.type_(_dtype(tensor.dtype).short))


def _attribute(kind: onnx_ir.AttributeType, value: Any) -> ir.Attribute:
    if kind.name.endswith("S"):
        return ir.ArrayAttr.get(
            [_attribute(getattr(_Kind, kind.name[:-1]), item) for item in value]
        )
    if kind == _Kind.INT:
        return _signed(value)
    if kind == _Kind.FLOAT:
        return ir.FloatAttr.get_f32(value)
    if kind == _Kind.STRING:
        return ir.StringAttr.get(value)
    if kind == _Kind.TENSOR:
        return _elements(value)
    raise ModelError(f"attributes of type {kind.name} are not supported")


class _Importer:
    def __init__(self, model: onnx_ir.Model) -> None:
        self.model = model
        self.values: dict[onnx_ir.Value | None, ir.Value] = {}

    def function(self, inputs: Sequence[onnx_ir.Value]) -> None:
        graph = self.model.graph
        types = [_torch_type(value) for value in inputs]
        kind = ir.FunctionType.get(types, [_torch_type(value) for value in graph.outputs])
        main = emit.op(
            "func.func",
            regions=1,
            sym_name=ir.StringAttr.get("main"),
            function_type=ir.TypeAttr.get(kind),
            arg_attrs=ir.ArrayAttr.get([_notes(value) for value in inputs]),
            res_attrs=ir.ArrayAttr.get([_notes(value, sizes=False) for value in graph.outputs]),
        )
        main.attributes["torch.onnx_meta.opset_version"] = _signed(
            self.model.opset_imports.get("", 1)
        )
        with emit.body(main, types) as arguments:
            self.values[None] = emit.value("torch.constant.none", emit.type_("!torch.none"))
            self.values.update(zip(inputs, arguments, strict=True))
            emit.op("func.return", self.graph(graph))

    def graph(self, graph: onnx_ir.Graph) -> list[ir.Value]:
        for value in graph.initializers.values():
            if value not in self.values:
                with ir.Location.name(value.name):
                    self.values[value] = emit.value(
                        "torch.operator",
                        _torch_type(value),
                        name=ir.StringAttr.get("onnx.Constant"),
                        **{"torch.onnx.value": _elements(value.const_value)},
                    )
        for node in graph:
            with ir.Location.name(node.name or f"{node.op_type} -> {node.outputs[0].name}"):
                self.node(node)
        return [self.values[value] for value in graph.outputs]

    def node(self, node: onnx_ir.Node) -> None:
        graphs = sorted(name for name, a in node.attributes.items() if a.type == _Kind.GRAPH)
        attributes = {
            f"torch.onnx.{name}": _attribute(attribute.type, attribute.value)
            for name, attribute in node.attributes.items()
            if name not in graphs
        }
        attributes["name"] = ir.StringAttr.get(f"onnx.{node.op_type}")
        if node.domain:
            attributes["torch.onnx_meta.domain"] = ir.StringAttr.get(node.domain)
            attributes["torch.onnx_meta.version"] = _signed(
                self.model.opset_imports.get(node.domain, 1)
            )
        operands = [self.values[value] for value in node.inputs]
        op = emit.op(
            "torch.operator", operands, map(_torch_type, node.outputs), len(graphs), **attributes
        )
        for region, name in enumerate(graphs):
            graph = node.attributes[name].as_graph()
            with emit.body(op, [_torch_type(value) for value in graph.inputs], region) as arguments:
                self.values.update(zip(graph.inputs, arguments, strict=True))
                emit.op("torch.operator_terminator", self.graph(graph))
        self.values.update(zip(node.outputs, op.results, strict=True))


def _notes(value: onnx_ir.Value, sizes: bool = True) -> ir.Attribute:
    notes = {"torchlin.name": ir.StringAttr.get(value.name)}
    if sizes and value.shape is not None and not value.shape.is_static():
        names = ["" if isinstance(n, int) else n.value or "" for n in value.shape]
        notes["torchlin.sizes"] = ir.ArrayAttr.get([ir.StringAttr.get(name) for name in names])
    return ir.DictAttr.get(notes)


def import_onnx(model: Any, args: Sequence[Any] = ()) -> ir.Module:
    """``args``, if given, fix the sizes of the inputs."""
    loaded = (
        onnx_ir.load(model) if isinstance(model, (str, os.PathLike)) else onnx_ir.from_proto(model)
    )
    inputs = [value for value in loaded.graph.inputs if not value.is_initializer()]
    for value, example in zip(inputs, args, strict=False):
        value.shape = onnx_ir.Shape(list(np.shape(example)))
    with emit.new_context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            _Importer(loaded).function(inputs)
    return module
