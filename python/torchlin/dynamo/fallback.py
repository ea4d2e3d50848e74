"""Cuts a graph at the ops that have no rule. Those run in PyTorch, and the rest is compiled."""

from __future__ import annotations

import itertools
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchlin.dynamo.parts import CompiledPart, Settings
from torchlin.errors import FallbackWarning
from torchlin.frontends.torch import private
from torchlin.frontends.torch.decompose import is_kept
from torchlin.frontends.torch.nodes import REGIONS, is_check
from torchlin.frontends.torch.operands import rule_name
from torchlin.frontends.torch.strides import inverse_of, memory_order

aten = torch.ops.aten

_PYTORCHS_OWN = ("aten.", "prims.", "higher_order.")


def _graphs_of(node: Any) -> Iterator[Any]:
    for given in node.all_input_nodes:
        if given.op == "get_attr":
            found = operator.attrgetter(given.target)(node.graph.owning_module)
            if isinstance(found, torch.fx.GraphModule):
                yield found.graph


def _missing(node: Any) -> list[str]:
    """The ops for whose sake ``node`` runs in PyTorch."""
    target = node.target
    if target is operator.getitem:
        return _missing(node.args[0])
    if target is aten._embedding_bag.default:  # It is left only if its gradient has no rule.
        return [rule_name(target)]
    if isinstance(target, private.OpOverload):
        return [] if is_kept(target) else [rule_name(target)]
    if not isinstance(target, private.HigherOrderOperator):
        return []
    if target.name() == "with_effects" and is_check(node.args[1]):
        return []
    if wrapped := [x for x in node.args if isinstance(x, private.OpOverload)]:
        return [rule_name(wrapped[0])]
    inside = [name for graph in _graphs_of(node) for x in graph.nodes for name in _missing(x)]
    return (
        [f"higher_order.{target.name()}", *inside] if inside or target.name() not in REGIONS else []
    )


def _is_symbol(node: Any) -> bool:
    example = node.meta.get("val")
    return isinstance(example, torch.SymInt) and example.node.expr.is_Symbol


@dataclass(frozen=True)
class _Step:
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    run: Callable[[Sequence[Any]], Sequence[Any]]


def _in_pytorch(node: Any) -> _Step:
    """The result gets the layout that was traced, on which later views count."""
    inputs, example = node.all_input_nodes, node.meta.get("val")
    is_plain = isinstance(example, torch.Tensor) and example.layout is torch.strided
    order = memory_order(example) if is_plain and not example.is_nested else None

    def run(given: Sequence[Any]) -> list[Any]:
        values = dict(zip(inputs, given, strict=True))
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        result = node.target(*args, **kwargs)
        if order and result is not None and not result.permute(order).is_contiguous():
            result = result.permute(order).contiguous().permute(inverse_of(order))
        return [result]

    return _Step(inputs, [node], run)


def _compiled(
    module: Any, nodes: Sequence[Any], symbols: Sequence[Any], settings: Settings
) -> _Step:
    inside = set(nodes)
    read = dict.fromkeys([*symbols, *(x for node in nodes for x in node.all_input_nodes)])
    constants = [x for x in read if x.op == "get_attr"]
    inputs = [x for x in read if x not in inside and x.op != "get_attr"]
    outputs = [x for x in nodes if _is_symbol(x) or not inside.issuperset(x.users)]
    graph, copies = torch.fx.Graph(), {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = node.meta
    for node in [*constants, *nodes]:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    return _Step(inputs, outputs, CompiledPart(torch.fx.GraphModule(module, graph), settings))


class _MixedGraph:
    def __init__(self, module: Any, settings: Settings) -> None:
        graph = module.graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._outputs = graph.output_node().args[0]
        self._constants = {
            node: operator.attrgetter(node.target)(module)
            for node in graph.find_nodes(op="get_attr")
        }
        calls = [node for node in graph.nodes if node.op == "call_function"]
        names = dict.fromkeys(name for node in calls for name in _missing(node))
        self._to_report = [name for name in names if name.startswith(_PYTORCHS_OWN)]
        self._steps: list[_Step] = []
        symbols = [*filter(_is_symbol, self._inputs)]
        for falls_back, group in itertools.groupby(calls, lambda node: bool(_missing(node))):
            nodes = list(group)
            if falls_back:
                self._steps += map(_in_pytorch, nodes)
            else:
                self._steps.append(_compiled(module, nodes, symbols, settings))
            symbols += filter(_is_symbol, nodes)
        last = {node: n for n, step in enumerate(self._steps) for node in step.inputs}
        results = set(graph.output_node().all_input_nodes)
        #: For each step, the values that nothing reads after it.
        self._spent = [
            [node for node in step.inputs if last[node] == n and node not in results]
            for n, step in enumerate(self._steps)
        ]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        for name in self._to_report:
            message = f"torchlin cannot compile {name}, so it runs in PyTorch"
            warnings.warn(message, FallbackWarning, stacklevel=1)
        self._to_report = []
        values = self._constants | dict(zip(self._inputs, inputs, strict=True))
        for step, spent in zip(self._steps, self._spent, strict=True):
            results = step.run([values[node] for node in step.inputs])
            values.update(zip(step.outputs, results, strict=True))
            for node in spent:
                del values[node]
        return [values[x] if isinstance(x, torch.fx.Node) else x for x in self._outputs]


def _gather_results(graph: Any) -> None:
    """Takes an op's results apart right after it, so that no list crosses between parts."""
    for node in graph.find_nodes(op="call_function", target=operator.getitem):
        if node.prev is not node.args[0]:
            node.args[0].append(node)


def compile_graph(module: Any, settings: Settings) -> Callable[[Sequence[Any]], list[Any]]:
    if not any(map(_missing, module.graph.nodes)):
        return CompiledPart(module, settings)
    _gather_results(module.graph)
    return _MixedGraph(module, settings)
