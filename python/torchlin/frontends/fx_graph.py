"""Imports an exported program, with torch-mlir's FX importer where that is right and fast."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch_mlir import ir
from torch_mlir.extras import fx_importer as fx

from torchlin_ir import constants, emit
from torchlin_ir.dtypes import DType


def rule_name(op: Any) -> str:
    return str(op).removesuffix(".default")


def _array(tensor: Any) -> tuple[Any, DType]:
    """The tensor's own memory as a NumPy array."""
    dtype = DType.named(str(tensor.dtype).removeprefix("torch."))
    if not tensor.numel():
        return np.zeros(tensor.shape, dtype.numpy), dtype
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().reshape(-1).contiguous()
    return flat.view(torch.uint8).numpy().view(dtype.numpy).reshape(tensor.shape), dtype


class _NodeImporter(fx.GraphNodeImporter):
    def _import_literal(self, py_value: Any, info: Any = None) -> ir.Value:
        if not isinstance(py_value, torch.Tensor):
            return super()._import_literal(py_value, info)
        array, dtype = _array(py_value)
        elements = constants.to_attribute(array, emit.type_(dtype.short))
        kind = self._cc.tensor_to_vtensor_type(py_value)
        return emit.value("torch.vtensor.literal", kind, value=elements)

    def _import_scalar_as_tensor(self, loc: ir.Location, arg: Any) -> ir.Value:
        """A number stays a number: as an f32 tensor it would lose digits, and promote wrongly."""
        with loc:
            return self._import_literal(arg)

    def _import_torch_op_overload(self, loc: Any, node: Any, concrete_target: Any = None) -> None:
        schema = (concrete_target or node.target)._schema
        operands = []
        for position, parameter in enumerate(schema.arguments):
            if position < len(node.args) or parameter.name in node.kwargs:
                given = (
                    node.args[position]
                    if position < len(node.args)
                    else node.kwargs[parameter.name]
                )
                operands.append(self._import_argument(loc, given, parameter.type))
            else:
                operands.append(
                    self._import_default_value(loc, parameter.default_value, parameter.type)
                )
        types = self._unpack_node_result_types(node, schema)
        if len(types) > 1:
            self._multi_result_nodes.add(node)
        name = fx._get_mlir_op_name_for_schema(schema)
        with loc:
            op = self._emit(name, operands, types)
        for position, value in enumerate(op.results):
            self.bind_node_value(node, value, position)

    def _emit(self, name: str, operands: list[ir.Value], types: list[ir.Type]) -> ir.Operation:
        """The dialect's own op if one accepts the operands; else ``torch.operator``."""
        if self._c.is_registered_operation(name):
            op = emit.op(name, operands, types)
            try:
                op.verify()
            except ir.MLIRError:
                op.erase()
            else:
                return op
        return emit.op("torch.operator", operands, types, 0, **{"name": ir.StringAttr.get(name)})


def _notes(node: Any) -> ir.Attribute:
    notes = {"torchlin.name": ir.StringAttr.get(node.name)}
    shape = getattr(node.meta["val"], "shape", ())
    if any(isinstance(size, torch.SymInt) for size in shape):
        names = [str(size) if isinstance(size, torch.SymInt) else "" for size in shape]
        notes["torchlin.sizes"] = ir.ArrayAttr.get([ir.StringAttr.get(name) for name in names])
    return ir.DictAttr.get(notes)


def import_program(program: Any) -> ir.Module:
    importer = fx.FxImporter(context=emit.new_context())
    cache, module = importer._cc, importer.module
    nodes = list(program.graph.nodes)
    state = {**program.state_dict, **program.constants}
    specs = zip(nodes, program.graph_signature.input_specs, strict=False)
    weights = {node: state[spec.target] for node, spec in specs if spec.target is not None}
    inputs = [node for node in nodes if node.op == "placeholder" and node not in weights]
    with module.context, ir.Location.unknown(), ir.InsertionPoint(module.body):
        main = emit.op("func.func", regions=1, sym_name=ir.StringAttr.get("main"))
        types = [cache.node_val_to_type(node) for node in inputs]
        with emit.body(main, types) as arguments:
            body = _NodeImporter(importer, module.context, cache, main.regions[0].blocks[0])
            for node, argument in zip(inputs, arguments, strict=True):
                body.bind_node_value(node, argument)
            for node, weight in weights.items():
                if node.users:
                    body.bind_node_value(node, body._import_literal(weight))
            body.import_nodes(nodes, skip_placeholders_outputs=True)
            here = ir.Location.unknown()
            results = [body._import_argument(here, result) for result in nodes[-1].args[0]]
            emit.op("func.return", results)
        kind = ir.FunctionType.get(types, [result.type for result in results])
        main.attributes["function_type"] = ir.TypeAttr.get(kind)
        main.attributes["arg_attrs"] = ir.ArrayAttr.get([_notes(node) for node in inputs])
        main.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get()
    return module
