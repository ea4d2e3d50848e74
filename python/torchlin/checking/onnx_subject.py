"""An ONNX model under check."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch_mlir import ir

import onnx
from onnx import helper, numpy_helper
from torchlin.checking.graph import Graph, Node, Piece, Role
from torchlin.checking.onnx_reference import session
from torchlin.checking.subject import Ports, Subject, Trial
from torchlin.errors import InputError
from torchlin.frontends import import_model
from torchlin.frontends.onnx.file import TensorReader, element_type, quoted, read_model
from torchlin.frontends.onnx.order import node_name, running_order, subgraphs
from torchlin.frontends.onnx.types import true_inputs
from torchlin.interface.signature import Signature
from torchlin.system.files import atomic_write

#: Ops through which indices stay the same numbers.
_CARRIERS = {
    "Cast", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Split", "Squeeze",
    "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
_NEED_POSITIVE = {"Log", "Pow", "ReduceLogSum", "Sqrt"}
_INDEXERS = {"Gather", "GatherElements", "Scatter", "ScatterElements"}


def _role(op: str) -> Role:
    if op.startswith("QLinear") or op in ("QuantizeLinear", "DynamicQuantizeLinear", "QGemm"):
        return "quantize"
    roles: dict[str, Role] = {
        "DequantizeLinear": "dequantize",
        "Shape": "size",
        "Size": "size",
        "Constant": "constant",
    }
    return roles.get(op, "other")


def _sizes(value: onnx.ValueInfoProto) -> list[int | str]:
    return [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
        for size in value.type.tensor_type.shape.dim
    ]


def _index_bounds(graph: onnx.GraphProto) -> dict[str, int]:
    """For each value whose elements are used as indices, the size of the axis that they index."""
    shapes = {value.name: _sizes(value) for value in (*graph.value_info, *graph.input)}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in shapes:
            shapes[node.output[0]] = shapes[node.input[0]]
    bounds: dict[str, list[int]] = defaultdict(list)
    for node in reversed(graph.node):
        if node.op_type in _CARRIERS:
            for name in node.input if node.op_type == "Concat" else node.input[:1]:
                bounds[name] += [bound for output in node.output for bound in bounds[output]]
        elif node.op_type in _INDEXERS and (shape := shapes.get(node.input[0])):
            size = shape[next((a.i for a in node.attribute if a.name == "axis"), 0) % len(shape)]
            bounds[node.input[1]].append(size if isinstance(size, int) else 1)
    return {name: min(sizes) for name, sizes in bounds.items() if sizes}


def _reads(node: onnx.NodeProto) -> tuple[str, ...]:
    """The node's inputs, and after them what its subgraphs take from around it."""
    _, needed = running_order([node], node.output)
    captured = sorted(needed - {*node.input, *node.output})
    return (*filter(None, node.input), *captured)


def _native(value: Any) -> Any:
    if isinstance(value, list):
        return [_native(item) for item in value]
    array = np.asarray(value)
    return None if value is None else np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _read_data(path: Path, declared: onnx.ValueInfoProto) -> Any:
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return TensorReader(path).dense(onnx.TensorProto.FromString(path.read_bytes()))


def _rename(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]
    for graph in subgraphs(node):
        for value in (*graph.input, *graph.initializer, *graph.output):
            value.name = names.get(value.name, value.name)
        for inner in graph.node:
            _rename(inner, names)


def _declare(name: str, array: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


class OnnxSubject(Subject):
    has_reference = True

    def __init__(self, model: Any, args: Any) -> None:
        super().__init__(model, args)
        self.path = Path(model) if isinstance(model, (str, os.PathLike)) else None

    @functools.cached_property
    def proto(self) -> onnx.ModelProto:
        return self.model if self.path is None else read_model(self.path)

    @functools.cached_property
    def _inputs(self) -> dict[str, onnx.ValueInfoProto]:
        """An input that has an initializer counts only if the user gives it by name."""
        names = {value.name for value in true_inputs(self.proto.graph)}
        names.update(self.args if isinstance(self.args, Mapping) else ())
        return {value.name: value for value in self.proto.graph.input if value.name in names}

    def _is_declared(self) -> bool:
        """Whether the model alone says what it takes."""
        complete = all(v.type.tensor_type.HasField("shape") for v in self._inputs.values())
        return complete and len(self._inputs) == len(true_inputs(self.proto.graph))

    def imported(self) -> ir.Module:
        if self._is_declared() or not (trials := self.given_trials()):
            return import_model(self.model)
        return import_model(self.model, dict(zip(self._inputs, trials[0].inputs, strict=True)))

    def given_trials(self) -> list[Trial]:
        if not self.args:
            return [] if self.path is None else self._data_sets(self.path.parent)
        names = list(self._inputs)
        by_name = isinstance(self.args, Mapping)
        if set(self.args) != set(names) if by_name else len(self.args) != len(names):
            got = ", ".join(map(quoted, self.args)) if by_name else len(self.args)
            listed = ", ".join(map(quoted, names))
            raise InputError(f"the model takes {len(names)} inputs ({listed}), but got {got}")
        given = [self.args[name] for name in names] if by_name else self.args
        return [Trial("given", [_native(value) for value in given])]

    def _data_sets(self, parent: Path) -> list[Trial]:
        """A set that has another number of inputs belongs to another model in the folder."""
        folders = [f for f in parent.iterdir() if re.fullmatch(r"test_data_set_\d+", f.name)]
        trials = []
        for folder in sorted(folders, key=lambda f: (len(f.name), f.name)):
            if len(list(folder.glob("input_*.pb"))) == len(self._inputs):
                declared = enumerate(self._inputs.values())
                inputs = [_read_data(folder / f"input_{n}.pb", value) for n, value in declared]
                trials.append(Trial(folder.name, inputs))
        return trials

    def ports(self, signature: Signature | None) -> Ports | None:
        if not self._is_declared():
            return None
        ports, bounds = Ports(), _index_bounds(self.proto.graph)
        positive = {n.input[0] for n in self.proto.graph.node if n.op_type in _NEED_POSITIVE}
        for name, value in self._inputs.items():
            dtype = element_type(value.type.tensor_type.elem_type, f"the input {quoted(name)}")
            ports.add(
                name, dtype, _sizes(value), bound=bounds.get(name), is_positive=name in positive
            )
        return ports

    @functools.cached_property
    def _session(self) -> Any:
        return session(self.proto, self.path)

    def reference(self, inputs: Sequence[Any]) -> list[Any]:
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))

    def is_quantized(self) -> bool:
        return any(_role(node.op_type) == "quantize" for node in self.proto.graph.node)

    def trace(self, inputs: Sequence[Any]) -> Graph:
        graph, reader = self.proto.graph, TensorReader(self.path)
        outputs = [value.name for value in graph.output]
        order, needed = running_order(graph.node, outputs)
        nodes = [
            Node(
                f"{node.domain if node.domain not in ('', 'ai.onnx') else 'onnx'}.{node.op_type}",
                node_name(node),
                _role(node.op_type),
                _reads(node),
                tuple(filter(None, node.output)),
                node,
            )
            for node in order
        ]
        values: dict[str, Any] = {
            t.name: reader.dense(t) for t in graph.initializer if t.name in needed
        }
        values |= {t.values.name: reader.sparse(t) for t in graph.sparse_initializer}
        feeds = dict(zip(self._inputs, inputs, strict=True))
        names = [name for node in nodes for name in node.outputs]
        results = session(self.proto, self.path, names).run(names, feeds)
        values |= feeds | dict(zip(names, results, strict=True))
        return Graph(nodes, list(self._inputs), outputs, values)

    def extract(self, graph: Graph, piece: Piece) -> onnx.ModelProto:
        model = onnx.ModelProto(
            ir_version=max(self.proto.ir_version, 4),  # From 4 on, an initializer is not an input.
            opset_import=self.proto.opset_import,
            functions=self.proto.functions,
        )
        model.graph.name = "piece"
        for name in piece.inputs:
            as_declared = (piece.is_dynamic and self._is_declared()) or not graph.is_array(name)
            declared = self._inputs[name] if as_declared else _declare(name, graph.values[name])
            model.graph.input.append(declared)
        for name in piece.constants:
            model.graph.initializer.append(numpy_helper.from_array(graph.values[name], name))
        originals: dict[str, str] = {}
        for node, names in piece.steps:
            model.graph.node.append(node.source)
            _rename(model.graph.node[-1], names)
            originals |= {names[name]: name for name in node.outputs}
        for name in piece.outputs:
            output = _declare(name, graph.values[originals[name]])
            for size in output.type.tensor_type.shape.dim if piece.is_dynamic else ():
                size.Clear()
            model.graph.output.append(output)
        return model

    def write(self, model: onnx.ModelProto, trial: Trial, folder: Path) -> Path:
        data = folder / "test_data_set_0"
        data.mkdir(exist_ok=True)
        for stem, arrays in ("input", trial.inputs), ("output", trial.expected or ()):
            for stale in data.glob(f"{stem}_*.pb"):
                stale.unlink()
            for position, array in enumerate(arrays):
                make = (
                    numpy_helper.from_list if isinstance(array, list) else numpy_helper.from_array
                )
                with atomic_write(data / f"{stem}_{position}.pb") as file:
                    file.write(make(array).SerializeToString())
        with atomic_write(folder / "model.onnx") as file:
            file.write(model.SerializeToString())
        return folder / "model.onnx"
