"""Imports a bare FX graph as the function ``main``."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.nodes import NodeImporter
from torchlin.frontends.torch.strides import inverse_of, transposition
from torchlin.frontends.torch.values import (
    call,
    identity_of,
    list_of,
    literal,
    tensor_type,
    type_of,
    value_of,
)
from torchlin_ir import emit


def _stored_type(example: Any) -> ir.Type:
    order = transposition(example)
    return (
        tensor_type([example.shape[n] for n in order], example.dtype) if order else type_of(example)
    )


def _from_stored(value: ir.Value, example: Any) -> ir.Value:
    order = transposition(example)
    return (
        call("aten.permute", [value, inverse_of(order)], [type_of(example)])[0] if order else value
    )


def _as_stored(result: Any, importer: NodeImporter) -> ir.Value:
    value = value_of(importer.operand(result))
    if isinstance(result, torch.fx.Node) and (order := transposition(result.meta.get("val"))):
        return call("aten.permute", [value, order], [_stored_type(result.meta["val"])])[0]
    return value


@contextlib.contextmanager
def main_function(
    graph: Any, inputs: Sequence[Any], as_stored: bool = False
) -> Iterator[tuple[ir.Module, Any, NodeImporter]]:
    """A new module whose function takes the placeholders ``inputs``. The caller emits its body."""
    with emit.new_context(), ir.Location.unknown():
        module, importer = ir.Module.create(), NodeImporter(graph)
        types = [(_stored_type if as_stored else type_of)(x.meta["val"]) for x in inputs]
        with ir.InsertionPoint(module.body):
            main = emit.op("func.func", regions=1, sym_name=ir.StringAttr.get("main"))
        main.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get()
        with emit.body(main, types) as arguments:
            for node, argument in zip(inputs, arguments, strict=True):
                if as_stored:
                    argument = _from_stored(argument, node.meta["val"])
                importer.bind(node, argument)
            yield module, main, importer
        returned = emit.operations(main.regions[0].blocks[0])[-1].operands
        kind = ir.FunctionType.get(types, [value.type for value in returned])
        main.attributes["function_type"] = ir.TypeAttr.get(kind)


def record_interface(main: ir.Operation, **interface: Any) -> None:
    text = json.dumps({"torch": {"ranges": [], "mutated": [], "state": [], **interface}})
    main.attributes["torchlin.interface"] = ir.StringAttr.get(text)


def symbols_in_shapes(examples: Iterable[Any]) -> set[Any]:
    """The symbols that are the size of an axis of one of ``examples``."""
    sizes = (n for x in examples if isinstance(x, torch.Tensor) for n in x.shape)
    return {n.node.expr for n in sizes if isinstance(n, torch.SymInt) and n.node.expr.is_Symbol}


def follows_from(size: Any, symbols: set[Any]) -> bool:
    """Whether ``size`` is a symbolic integer, and a polynomial of ``symbols``."""
    if not isinstance(size, torch.SymInt) or private.is_nested_int(size):
        return False
    return bool(size.node.expr.free_symbols <= symbols and size.node.expr.is_polynomial())


def _unify_sizes(importer: NodeImporter, inputs: Sequence[Any]) -> None:
    """Gives sizes that are equal one name, so that the ops on them fuse."""
    symbols = symbols_in_shapes(node.meta["val"] for node in inputs)
    for node in importer.module.graph.find_nodes(op="placeholder"):
        x = node.meta.get("val")
        if node not in importer.values and follows_from(x, symbols):
            importer.bind(node, importer.operand(x))
        elif node in inputs and symbols_in_shapes([x]):
            sizes = [importer.operand(n) if follows_from(n, symbols) else -1 for n in x.shape]
            operands = [importer.values[node], list_of(sizes, "int"), False]
            (importer.values[node],) = call("aten.expand", operands, [type_of(x)])


def import_graph(
    graph: Any,
    inputs: Sequence[Any],
    results: Sequence[Any],
    weights: Mapping[Any, Any],
) -> ir.Module:
    """A functional graph, from the placeholders ``inputs`` to any of its nodes or sizes.

    ``weights`` gives constant tensors for other placeholders. A tensor that was traced with a
    ``transposition`` goes in or out with its axes in that order, so that nobody has to copy it.
    An integer that ``follows_from`` the shapes of ``inputs`` need not be among them.
    """
    with main_function(graph, inputs, as_stored=True) as (module, main, importer):
        _unify_sizes(importer, inputs)
        constants = Weights()
        for node, weight in weights.items():
            constants.bind(importer, node, weight)
        importer.emit_nodes()
        emit.op("func.return", [_as_stored(result, importer) for result in results])
        arguments = [{"name": node.name, "tree": port} for port, node in enumerate(inputs)]
        result = {"type": "list", "items": list(range(len(results)))}
        record_interface(main, arguments=arguments, positional=len(inputs), result=result)
    return module


class Weights:
    """Makes one constant of each weight, however many names it has."""

    def __init__(self, state: Iterable[tuple[Any, ir.Value]] = ()) -> None:
        """``state`` has the weights that the model changes, each with its input."""
        self._made = {identity_of(weight): value for weight, value in state}
        self._changing = {key[0] for key in self._made}

    def bind(self, importer: NodeImporter, node: Any, weight: Any, name: str = "") -> None:
        if not node.users:
            return
        if not isinstance(weight, torch.Tensor):
            raise ModelError(f"'{node.name}' is a {type(weight).__name__}, not a tensor")
        key = identity_of(weight)
        if weight.numel() and key[0] in self._changing:
            raise ModelError(f"'{node.name}' shares memory with a buffer that the model changes")
        if key not in self._made:
            self._made[key] = literal(weight, name)
        importer.bind(node, self._made[key])
