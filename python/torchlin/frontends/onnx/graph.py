"""Imports an ONNX graph as ``torch.operator "onnx.*"`` ops.

The IR has the form that torch-mlir's importer writes, and in addition keeps each node's domain,
unknown ranks, every element type, and the names of inputs and sizes. A node that has no rule, but
is defined by a function of the model or of ONNX, is replaced by that function's body.
"""

from __future__ import annotations

import functools
import json
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import TensorReader, quoted, read_graph, text
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.order import node_name, running_order, subgraphs
from torchlin.frontends.onnx.schemas import (
    Definition,
    definition,
    domain_of,
    model_opsets,
    opsets_of,
)
from torchlin.frontends.onnx.types import (
    Input,
    fixed_inputs,
    model_inputs,
    tensor_kind,
    torch_type,
    without_sizes,
)
from torchlin_conversion.builders.tensor import FOLD_LIMIT
from torchlin_conversion.limits import MAX_NESTING, MAX_OPS
from torchlin_conversion.literals import NAME
from torchlin_conversion.registry import find_rule
from torchlin_conversion.torch_types import ONNX_DTYPES
from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.contents import ByContent
from torchlin_ir.dtypes import DType
from torchlin_ir.names import EXTERNAL_DATA

_UNKNOWN = pb.TypeProto()
_CODES = {dtype: code for code, dtype in ONNX_DTYPES.items()}
#: The field that holds each type of attribute.
_FIELDS = {
    "FLOAT": "f", "INT": "i", "STRING": "s", "TENSOR": "t", "SPARSE_TENSOR": "sparse_tensor",
    "TYPE_PROTO": "tp", "FLOATS": "floats", "INTS": "ints", "STRINGS": "strings",
    "TENSORS": "tensors", "SPARSE_TENSORS": "sparse_tensors", "TYPE_PROTOS": "type_protos",
}  # fmt: skip
_FunctionKey = tuple[str, str, str]


@dataclass(frozen=True)
class _Value:
    value: ir.Value
    #: What is inferred of its type. The bodies of some of ONNX's functions depend on that.
    kind: pb.TypeProto = field(default_factory=pb.TypeProto)
    small_constant: Array | None = None


@dataclass(frozen=True)
class _Scope:
    """A graph, or one call of a function."""

    values: ChainMap[str, _Value]
    opsets: Mapping[str, int]
    declared: Mapping[str, pb.TypeProto] = field(default_factory=dict)
    #: The attributes of the call.
    attributes: Mapping[str, pb.AttributeProto] = field(default_factory=dict)
    #: Goes before the name of each node. Inside one of ONNX's functions, it is the whole name.
    place: str = ""
    in_standard_function: bool = False

    def __getitem__(self, name: str) -> _Value:
        if name not in self.values:
            raise ModelError(f"the value {quoted(name)} is used, but nothing defines it")
        return self.values[name]


class _NodeError(ModelError):
    """An error that already names its node."""


def _signed(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signed(64), number)


def _table(attribute: pb.AttributeProto) -> ir.Attribute | None:
    """A long list, such as a forest has for its nodes, without an attribute for each item."""
    if len(attribute.ints) > constants.INLINE_LIMIT and attribute.type == attribute.INTS:
        return emit.i64s(attribute.ints)
    if len(attribute.floats) > constants.INLINE_LIMIT and attribute.type == attribute.FLOATS:
        return ir.DenseF32ArrayAttr.get(list(attribute.floats))
    if len(attribute.strings) > constants.INLINE_LIMIT and attribute.type == attribute.STRINGS:
        return ir.ArrayAttr.get(list(map(functools.cache(ir.StringAttr.get), attribute.strings)))
    return None


def _type(name: str) -> ir.Type:
    return emit.type_(f"!torch.{name}")


def _key(node: pb.NodeProto) -> _FunctionKey:
    return domain_of(node.domain), text(node.op_type), node.overload


def _has_rule(node: pb.NodeProto, opset: int) -> bool:
    return find_rule(f"{domain_of(node.domain) or 'onnx'}.{text(node.op_type)}", opset) is not None


def _all_nodes(nodes: Sequence[pb.NodeProto]) -> Iterator[pb.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from _all_nodes(graph.node)


class _Importer:
    none: _Value

    def __init__(self, model: pb.ModelProto, reader: TensorReader) -> None:
        self.model = model
        self.opsets = model_opsets(model)
        self.reader = reader
        self.functions = {
            (domain_of(f.domain), text(f.name), f.overload): f for f in model.functions
        }
        self.weights: ByContent[ir.Attribute] = ByContent()
        self.sizes: dict[_FunctionKey, int] = {}
        self.infers = False
        if self._size(model.graph.node, self.opsets, 0) > MAX_OPS:
            raise ModelError(f"the model has more than {MAX_OPS:,} nodes, which is the limit")

    def _size(self, nodes: Sequence[pb.NodeProto], opsets: Mapping[str, int], depth: int) -> int:
        """The number of nodes once the model's functions are inlined. Notes if types are needed."""
        if depth > MAX_NESTING:
            raise ModelError(f"functions are recursive, or nest more than {MAX_NESTING} deep")
        total = 0
        for node in _all_nodes(nodes):
            key = _key(node)
            if key in self.functions and key not in self.sizes:
                function = self.functions[key]
                self.sizes[key] = self._size(
                    function.node, {**opsets, **opsets_of(function)}, depth + 1
                )
            total += 1 + self.sizes.get(key, 0)
            opset = opsets.get(key[0], 1)
            if not self.infers and not _has_rule(node, opset):
                known = definition(key[0], key[1], opset)
                self.infers = known is not None and known.has_body
            if total > MAX_OPS:
                break
        return total

    def main(self, inputs: Sequence[Input], fixed: Mapping[str, Array]) -> None:
        graph = self.model.graph
        if not graph.output:
            raise ModelError("the model has no outputs")
        symbols = {name: size for each in inputs for name, size in each.symbols().items()}
        types = [_type(each.resolve(symbols)) for each in inputs]
        main = emit.op(
            "func.func",
            regions=1,
            sym_name=ir.StringAttr.get("main"),
            arg_attrs=ir.ArrayAttr.get(list(map(_input_notes, inputs))),
            res_attrs=ir.ArrayAttr.get([ir.DictAttr.get(_name(x.name)) for x in graph.output]),
        )
        main.attributes["torch.onnx_meta.opset_version"] = _signed(self.opsets.get("", 1))
        with emit.body(main, types) as arguments:
            self.none = _Value(emit.value("torch.constant.none", _type("none")))
            given = {x.name: _Value(a, x.kind) for x, a in zip(inputs, arguments, strict=True)}
            given |= {name: self._constant(name, array) for name, array in fixed.items()}
            scope = _Scope(ChainMap({"": self.none}), self.opsets)
            results = [result.value for result in self._graph(graph, scope, given)]
            emit.op("func.return", results)
        kind = ir.FunctionType.get(types, [result.type for result in results])
        main.attributes["function_type"] = ir.TypeAttr.get(kind)

    def _graph(self, graph: pb.GraphProto, outer: _Scope, given: dict[str, _Value]) -> list[_Value]:
        declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        scope = replace(outer, values=outer.values.new_child(given), declared=declared)
        outputs = [value.name for value in graph.output]
        nodes, needed = running_order(graph.node, outputs)
        for tensor in graph.initializer:
            if tensor.name in needed and tensor.name not in given:
                given[tensor.name] = self._constant(tensor.name, self.reader.dense(tensor))
        for sparse in graph.sparse_initializer:
            if (name := sparse.values.name) in needed and name not in given:
                given[name] = self._constant(name, self.reader.sparse(sparse))
        return self._nodes(nodes, scope, outputs)

    def _nodes(self, nodes: list[pb.NodeProto], scope: _Scope, outputs: list[str]) -> list[_Value]:
        if len(scope.values.maps) > MAX_NESTING + 2:
            raise ModelError(f"graphs and functions nest more than {MAX_NESTING} deep")
        for node in nodes:
            place = scope.place + ("" if scope.in_standard_function else node_name(node))
            try:
                with ir.Location.name(place):
                    results = self._node(node, scope, place)
            except _NodeError:
                raise
            except ModelError as error:
                raise _NodeError(
                    f"node {quoted(place)} ({quoted(node.op_type)[1:-1]}): {error}"
                ) from None
            scope.values.update((n, x) for n, x in zip(node.output, results, strict=False) if n)
        return [scope[name] for name in outputs]

    def _node(self, node: pb.NodeProto, scope: _Scope, place: str) -> list[_Value]:
        key = _key(node)
        if key[0] not in scope.opsets and key not in self.functions:
            domain = f"the domain {quoted(key[0])}" if key[0] else "ONNX's own ops"
            raise ModelError(f"the model names no opset for {domain}; it may be truncated")
        opset = scope.opsets.get(key[0], 1)
        operands = [scope[name] for name in node.input]
        node = self._resolved(node, operands, scope)
        known = None if key in self.functions else definition(key[0], key[1], opset)
        if known is not None:
            known.check(node)
        if not _has_rule(node, opset):
            if key in self.functions:
                function = self.functions[key]
                inner = replace(scope, place=place + "/", in_standard_function=False)
                return self._call(function, function.attribute_proto, node, operands, inner)
            if known is not None and known.has_body:
                function = known.body(node, [x.kind for x in operands])
                inner = replace(scope, place=place, in_standard_function=True)
                return self._call(function, known.defaults(), node, operands, inner)
        return self._operator(node, known, operands, scope)

    def _resolved(self, node: pb.NodeProto, operands: list[_Value], scope: _Scope) -> pb.NodeProto:
        """``node`` with the attributes of the call filled in, and inputs that it omits left out.

        An attribute whose name starts with two underscores is some tool's own note, and is dropped.
        """
        attributes = [each for each in node.attribute if not text(each.name).startswith("__")]
        plain = len(attributes) == len(node.attribute)
        omitted = [n for n, x in enumerate(operands) if x is self.none and node.input[n]]
        if plain and not omitted and not any(each.ref_attr_name for each in attributes):
            return node
        copy = pb.NodeProto()
        copy.CopyFrom(node)
        for position in omitted:
            copy.input[position] = ""
        copy.ClearField("attribute")
        for own in attributes:
            source = scope.attributes.get(own.ref_attr_name) if own.ref_attr_name else own
            if source is not None:
                copy.attribute.append(source)
                copy.attribute[-1].name = own.name
        return copy

    def _call(
        self,
        function: pb.FunctionProto,
        defaults: Sequence[pb.AttributeProto],
        node: pb.NodeProto,
        operands: list[_Value],
        outer: _Scope,
    ) -> list[_Value]:
        if any(node.input[len(function.input) :]) or any(node.output[len(function.output) :]):
            raise ModelError("it has more inputs or outputs than its function")
        given = dict.fromkeys(function.input, self.none)
        given.update(zip(function.input, operands, strict=False))
        scope = replace(
            outer,
            values=outer.values.new_child(given),
            opsets={**outer.opsets, **opsets_of(function)},
            declared={},
            attributes={attribute.name: attribute for attribute in (*defaults, *node.attribute)},
        )
        outputs = [a if b else "" for a, b in zip(function.output, node.output, strict=False)]
        return self._nodes(running_order(function.node, outputs)[0], scope, outputs)

    def _operator(
        self, node: pb.NodeProto, known: Definition | None, operands: list[_Value], scope: _Scope
    ) -> list[_Value]:
        domain, graphs = domain_of(node.domain), []
        attributes = {"name": ir.StringAttr.get(f"onnx.{text(node.op_type)}")}
        for attribute in sorted(node.attribute, key=lambda each: text(each.name)):
            if attribute.type == pb.AttributeProto.GRAPH:
                graphs.append(attribute.g)
            else:
                table = _table(attribute) if domain else None
                key = f"torch.onnx.{text(attribute.name)}"
                attributes[key] = self._attribute(attribute) if table is None else table
        if domain:
            attributes["torch.onnx_meta.domain"] = ir.StringAttr.get(domain)
        if domain or scope.opsets[""] != self.opsets.get(""):
            attributes["torch.onnx_meta.version"] = _signed(scope.opsets[domain])
        declared = [scope.declared.get(name, _UNKNOWN) for name in node.output]
        named = zip(node.output, declared, strict=True)
        types = [_type(torch_type(kind) if name else "none") for name, kind in named]
        op = emit.op(
            "torch.operator", (x.value for x in operands), types, len(graphs), **attributes
        )
        bodies = [self._region(op, n, graph, operands, scope) for n, graph in enumerate(graphs)]
        if not self.infers:
            return [_Value(result, _UNKNOWN) for result in op.results]
        inferred, array = {}, None
        if node.op_type == "Constant" and "torch.onnx.value" in attributes:
            array = self.reader.dense(node.attribute[0].t)
            return [_Value(op.result, *_describe(array))]
        if known is not None and not graphs:
            kinds, arrays = [x.kind for x in operands], [x.small_constant for x in operands]
            inferred = known.infer(node, kinds, arrays, scope.opsets)
        elif node.op_type in ("If", "Loop", "Scan") and bodies:
            pairs = zip(node.output[::-1], bodies[0][::-1], strict=False)
            inferred = {name: without_sizes(x.kind, node.op_type == "If") for name, x in pairs}
        return [
            _Value(result, inferred.get(name, without_sizes(kind, keep_rank=True)))
            for result, name, kind in zip(op.results, node.output, declared, strict=True)
        ]

    def _region(
        self,
        op: ir.Operation,
        region: int,
        graph: pb.GraphProto,
        operands: list[_Value],
        scope: _Scope,
    ) -> list[_Value]:
        types = [_type(torch_type(value.type)) for value in graph.input]
        with emit.body(op, types, region) as arguments:
            given = {}
            for position, (value, argument) in enumerate(zip(graph.input, arguments, strict=True)):
                kind = value.type
                if not kind.WhichOneof("value") and position < len(operands):
                    kind = without_sizes(operands[position].kind)
                given[value.name] = _Value(argument, kind)
            results = self._graph(graph, scope, given)
            emit.op("torch.operator_terminator", [result.value for result in results])
        return results

    def _constant(self, name: str, array: Array) -> _Value:
        kind, small = _describe(array)
        with ir.Location.name(text(name)):
            value = emit.value(
                "torch.operator",
                _type(torch_type(kind)),
                name=ir.StringAttr.get("onnx.Constant"),
                **{
                    "torch.onnx.value": self._elements(array, text(name)),
                    NAME: ir.StringAttr.get(text(name)),
                },
            )
        return _Value(value, kind, small)

    def _elements(self, array: Array, name: str = "") -> ir.Attribute:
        """Equal tensors get one attribute, so that tied weights are stored once."""
        element = emit.type_(DType.of(array.dtype).short)
        if array.size <= constants.INLINE_LIMIT:
            return constants.to_attribute(array, element)
        return self.weights.get(
            array,
            lambda: constants.to_attribute(array, element, label=name),
            (element, array.shape),
        )

    def _attribute(self, attribute: pb.AttributeProto) -> ir.Attribute:
        def convert(value: Any) -> ir.Attribute:
            if isinstance(value, MutableSequence):
                return ir.ArrayAttr.get([convert(item) for item in value])
            if isinstance(value, int):
                return _signed(value)
            if isinstance(value, float):
                return ir.FloatAttr.get_f32(value)
            if isinstance(value, bytes):
                return ir.StringAttr.get(value)
            if isinstance(value, pb.TensorProto):
                return self._elements(self.reader.dense(value))
            if isinstance(value, pb.SparseTensorProto):
                return self._elements(self.reader.sparse(value))
            if isinstance(value, pb.TypeProto):
                return ir.TypeAttr.get(_type(torch_type(value)))
            raise ModelError(f"the type of its attribute {quoted(attribute.name)} is not supported")

        kind = pb.AttributeProto.AttributeType.Name(attribute.type)
        return convert(getattr(attribute, _FIELDS[kind]) if kind in _FIELDS else None)


def _describe(array: Array) -> tuple[pb.TypeProto, Array | None]:
    kind = tensor_kind(_CODES[DType.of(array.dtype)], array.shape)
    return kind, array if array.size <= FOLD_LIMIT else None


def _name(name: str) -> dict[str, ir.Attribute]:
    return {"torchlin.name": ir.StringAttr.get(text(name))}


def _input_notes(x: Input) -> ir.Attribute:
    notes = _name(x.name)
    if x.unspelled_dtype is not None:
        notes["torchlin.dtype"] = ir.StringAttr.get(x.unspelled_dtype)
    if any(x.size_names):
        notes["torchlin.sizes"] = ir.ArrayAttr.get([ir.StringAttr.get(n) for n in x.size_names])
    if x.keys is not None:
        notes["torchlin.keys"] = ir.StringAttr.get(json.dumps(x.keys))
    return ir.DictAttr.get(notes)


def import_onnx(
    model: Any, args: Sequence[Any] | Mapping[str, Any] = (), mapped: bool = False
) -> ir.Module:
    """Imports a ``ModelProto`` or a file. ``args``, by position or by name, fix inputs' sizes."""
    is_file = isinstance(model, (str, os.PathLike))
    proto, reader = read_graph(Path(model), mapped) if is_file else (model, TensorReader(None))
    if not isinstance(proto, pb.ModelProto):
        raise ModelError(f"expected an onnx.ModelProto, not a {type(proto).__name__}")
    with emit.stage(emit.new_context()):
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            try:
                _Importer(proto, reader).main(model_inputs(proto.graph, args), fixed_inputs(args))
            except _NodeError as error:
                raise ModelError(*error.args) from None
        if reader.has_read_other_files:
            module.operation.attributes[EXTERNAL_DATA] = ir.UnitAttr.get()
    return module
