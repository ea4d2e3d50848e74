"""Imports the nodes of a functional FX graph.

torch-mlir's own importer is not used. It reads ``%`` as ``fmod``, swaps the operands of some
comparisons, rounds Python numbers to f32, misnumbers the complex types and copies weights through
lists, and mending all that leaves nothing of it.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import flex, private, strides
from torchlin.frontends.torch.operands import (
    arguments_of,
    completed,
    in_schema_order,
    kernel_name,
    rule_name,
)
from torchlin.frontends.torch.values import (
    arithmetic,
    call,
    evaluate,
    list_of,
    type_of,
    value_of,
)
from torchlin_conversion.registry import find_rule
from torchlin_ir import emit
from torchlin_ir.locations import place

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[2], Path("torch"))
_EMPTY_LISTS = {"Tensor": "vtensor", "Optional[Tensor]": "optional<vtensor>", "float": "float"}
#: The higher-order ops that the importer takes, if it takes the ops of their graphs.
REGIONS = ("cond", "while_loop", "scan", "map_impl", "invoke_subgraph", "flex_attention")


@functools.cache
def is_users_file(name: str) -> bool:
    generated = name.startswith("<eval_with_key>")
    return not generated and not any(Path(name).is_relative_to(folder) for folder in _LIBRARIES)


def location_of(node: Any) -> ir.Location:
    """The innermost line of the user's own code, under the path of the module that ran it."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [(file, int(line)) for file, line in frames if is_users_file(file)]
    path, _ = next(reversed((node.meta.get("nn_module_stack") or {}).values()), ("", None))
    if not own:
        return ir.Location.name(path or node.name)
    line = ir.Location.file(*own[-1], 0)
    return ir.Location.name(path, line) if path else line


class NodeImporter:
    """Emits one graph at the current insertion point."""

    def __init__(self, module: Any, outer: NodeImporter | None = None) -> None:
        self.module = module
        #: An IR value for each node, or a list of them for a node with several results.
        self.values: dict[Any, Any] = {}
        #: How to compute each of PyTorch's size symbols that has been seen so far.
        self.symbols: dict[str, Callable[[], ir.Value]] = dict(outer.symbols) if outer else {}

    def bind(self, node: Any, value: Any) -> None:
        self.values[node] = value
        example = node.meta.get("val")
        if isinstance(example, SYMBOLIC) and example.node.expr.is_Symbol:
            self.symbols.setdefault(str(example.node.expr), lambda: value_of(value))
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                self.symbols.setdefault(
                    str(size.node.expr), functools.partial(size_of, value, axis)
                )

    def operand(self, given: Any) -> Any:
        """An argument of a node, with IR values for the nodes and symbols in it."""
        if isinstance(given, torch.fx.Node):
            return self.values[given]
        if isinstance(given, (list, tuple)):
            return [self.operand(item) for item in given]
        if isinstance(given, SYMBOLIC):
            return evaluate(private.PythonPrinter().doprint(given.node.expr), self.symbols)
        return given

    def run(self) -> list[Any]:
        """Emits the graph, once the placeholders are bound, and gives its results."""
        self.emit_nodes()
        results = self.module.graph.output_node().args[0]
        return self.operand(results if isinstance(results, (list, tuple)) else [results])

    def emit_nodes(self) -> None:
        idle = strides.checks_of_layout(self.module.graph)
        for node in self.module.graph.nodes:
            if node.op in ("placeholder", "output") or node in idle:
                continue
            with location_of(node) as location:
                try:
                    self.bind(node, self._import(node))
                except ModelError as error:
                    if error.__cause__ is not None:  # Already placed, in a nested graph.
                        raise
                    raise ModelError(f"{place(location)}: {_name(node.target)}: {error}") from error

    def _import(self, node: Any) -> Any:
        target = node.target
        if node.op == "get_attr":
            found = operator.attrgetter(target)(self.module)
            return value_of(found) if isinstance(found, torch.Tensor) else found
        if target is operator.getitem and isinstance(self.operand(node.args[0]), list):
            return self.operand(node.args[0])[node.args[1]]
        if isinstance(target, private.OpOverload):
            return self._operator(node)
        if isinstance(target, private.HigherOrderOperator):
            return self._higher_order(node)
        operands = self.operand(node.args)
        if target is operator.pow and isinstance(node.meta.get("val"), (float, torch.SymFloat)):
            operands = [arithmetic("float", [operand]) for operand in operands]
        if (number := arithmetic(_name(target), operands)) is not None:
            return number
        return _results(node, functools.partial(call, f"python.{_name(target)}", operands))

    def _operator(self, node: Any) -> Any:
        schema, name = private.schema_of(node.target), rule_name(node.target)
        arguments = arguments_of(node)
        if name in strides.LAYOUT_OPS:
            return strides.import_layout_op(name, arguments, node.meta["val"], self.operand)
        operands = []
        for parameter, given in zip(schema.arguments, self.operand(arguments), strict=True):
            listed = re.search(r"List\[(.*?)\]?$", str(parameter.type))
            if listed and parameter.N and not isinstance(given, (list, type(None))):
                given = [given] * parameter.N
            if listed and isinstance(given, list):
                given = list_of(given, _EMPTY_LISTS.get(listed[1], "int"))
            operands.append(given)
        operands = completed(name, arguments, operands)
        name = kernel_name(name, arguments)
        if not schema.returns:
            return call(name, operands, [])
        example = _example(node)
        if len(schema.returns) == 1 and isinstance(example, (list, tuple)):
            items = call(name, operands, [type_of(example)])
            return call("prim.ListUnpack", items, [type_of(item) for item in example])
        results = _results(node, functools.partial(call, name, operands))
        if find_rule(name) is None:
            self._declare_sizes(example, results)
        return results

    def _declare_sizes(self, example: Any, result: Any) -> None:
        """No rule will find these sizes, and the op may yet become a call of the user's."""
        if isinstance(example, (list, tuple)):
            for pair in zip(example, result, strict=True):
                self._declare_sizes(*pair)
        elif isinstance(example, torch.Tensor):
            dynamic = [size.node.expr for size in example.shape if isinstance(size, torch.SymInt)]
            symbols = {str(symbol) for size in dynamic for symbol in size.free_symbols}
            if symbols and symbols <= self.symbols.keys():
                sizes = self.operand(list(example.shape))
                call("aten._assert_tensor_metadata", [result, sizes, *[None] * 4], [])

    def _higher_order(self, node: Any) -> Any:
        """Control flow: an op with a region for each graph, which captures what does not vary."""
        name, arguments = node.target.name(), self.operand(node.args)
        match name, arguments:
            case "invoke_subgraph", [body, _, *captured]:
                return self._inline(body, captured)
            case "flex_attention", _:
                parts = flex.parts_of(node, self.operand)
                captured, graphs = self.operand(parts.inputs), [parts.scores]
                table = parts.table and self._inline(parts.table, captured)[0]
                operands = [*arguments[:3], table, list_of(parts.block_size, "int")]
            case "with_effects", [token, op, *rest] if is_check(op):
                call(rule_name(op), self.operand(in_schema_order(op, rest, node.kwargs)), [])
                return [token, None]
            case "cond", [condition, then, otherwise, captured]:
                operands, graphs = [condition], [then, otherwise]
            case "while_loop", [condition, body, carried, captured]:
                operands, graphs = carried, [condition, body]
            case "scan", [body, carried, scanned, captured]:
                operands, graphs = [carried, scanned], [body]
            case "map_impl", [body, scanned, captured]:
                name, operands, graphs = "scan", [[], scanned], [body]
            case _:
                operands, graphs, captured = (
                    [x for x in arguments if isinstance(x, ir.Value)],
                    [],
                    [],
                )

        def create(types: Sequence[ir.Type]) -> list[ir.Value]:
            label = ir.StringAttr.get(f"torch.higher_order.{name}")
            op = emit.op("torch.operator", map(value_of, operands), types, len(graphs), name=label)
            for position, graph in enumerate(graphs):
                self._region(op, position, graph, captured)
            return list(op.results)

        return _results(node, create)

    def _inline(self, module: Any, arguments: Sequence[Any]) -> list[Any]:
        inner = NodeImporter(module, self)
        for node, value in zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True):
            inner.bind(node, value)
        return inner.run()

    def _region(self, op: ir.Operation, position: int, module: Any, captured: list[Any]) -> None:
        inputs = module.graph.find_nodes(op="placeholder")
        types = [type_of(node.meta["val"]) for node in inputs[: len(inputs) - len(captured)]]
        with emit.body(op, types, position) as arguments:
            results = self._inline(module, arguments + captured)
            emit.op("torch.operator_terminator", [value_of(result) for result in results])


def is_check(op: Any) -> bool:
    """Whether ``op`` gives nothing and has a rule. A check keeps its order without a token."""
    is_op = isinstance(op, private.OpOverload) and find_rule(rule_name(op)) is not None
    return is_op and not private.schema_of(op).returns


def size_of(tensor: ir.Value, axis: int) -> ir.Value:
    return call("aten.size.int", [tensor, axis], [type_of(0)])[0]


def _name(target: Any) -> str:
    if isinstance(target, private.OpOverload):
        return rule_name(target)
    return str(getattr(target, "__name__", target))


def _example(node: Any) -> Any:
    """What the node gave when traced. Some leave that to the users of their results."""
    if node.meta.get("val") is not None:
        return node.meta["val"]
    parts = {u.args[1]: u.meta.get("val") for u in node.users if u.target is operator.getitem}
    return [parts.get(position) for position in range(max(parts) + 1)] if parts else None


def _results(node: Any, create: Callable[[Sequence[ir.Type]], list[ir.Value]]) -> Any:
    example = _example(node)
    if isinstance(example, (list, tuple)):
        return create([type_of(item) for item in example])
    return create([type_of(example)])[0]
