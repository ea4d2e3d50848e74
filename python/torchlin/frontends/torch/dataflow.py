"""Tells whether two traces of a module compute the same, by numbering their values.

A value's number is a hash of its op and its operands' numbers. Names, order and dead code do not
count, nor do views that change nothing, which a trace leaves out when it knows the sizes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
import xxhash
from torch.export.graph_signature import InputKind

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.nodes import SYMBOLIC
from torchlin.frontends.torch.operands import arguments_of
from torchlin.frontends.torch.values import array_of

aten = torch.ops.aten

#: They give their operand's values, if the result has its shape and dtype.
_SAME_VALUES = (
    *(aten.alias, aten.contiguous, aten.detach, aten.detach_, aten.expand, aten.reshape),
    *(aten.to, aten.view),
)
_NO_END = 2**63 - 1
#: They call a graph with the operands that follow it.
_WRAPPERS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}


def _hash(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


@dataclass
class _Memory:
    #: The number of the last op that wrote to it.
    written_by: str = ""


@dataclass(frozen=True, repr=False)
class _Value:
    number: str
    memory: _Memory

    def __repr__(self) -> str:
        return self.number + self.memory.written_by


def _constant(tensor: Any) -> Any:
    try:
        return tensor.shape, tensor.dtype, xxhash.xxh3_128_hexdigest(array_of(tensor).tobytes())
    except (ModelError, AttributeError, RuntimeError):
        return id(tensor)


class Dataflow:
    """What an exported program returns and writes. ``sizes`` rewrites each symbolic size."""

    def __init__(self, program: Any, sizes: Callable[[Any], Any] = lambda size: size) -> None:
        self._sizes = sizes
        #: The symbols of the inputs.
        self._known: set[Any] = set()
        #: How many of its ops draw random numbers.
        self.draws = 0
        inputs, weights, position = [], {}, 0
        specs = program.graph_signature.input_specs
        for node, spec in zip(program.graph.find_nodes(op="placeholder"), specs, strict=True):
            name: Any = spec.target
            if spec.kind is InputKind.USER_INPUT:
                name, position = position, position + 1
                example = node.meta["val"]
                for size in getattr(example, "shape", [example]):
                    self._known |= size.node.expr.free_symbols if type(size) in SYMBOLIC else set()
            elif spec.kind is InputKind.CONSTANT_TENSOR:
                name = _constant(program.constants[spec.target])
            inputs.append(value := _Value(_hash(name), _Memory()))
            if spec.kind in (InputKind.BUFFER, InputKind.PARAMETER):
                weights[spec.target] = value
        results = self._run(program.graph_module, inputs)
        #: The names of the buffers and parameters that it writes.
        self.written = [name for name, value in weights.items() if value.memory.written_by]
        writes = sorted(repr(value) for value in inputs if value.memory.written_by)
        #: Equal for two programs only if they give and write the same.
        self.digest = _hash(results, writes, str(program.call_spec.out_spec))

    def _number(self, given: Any) -> Any:
        """A number that follows from the inputs' sizes. None for any other symbolic one."""
        if not isinstance(given, SYMBOLIC):
            return given
        is_known = given.node.expr.free_symbols <= self._known
        try:
            return self._sizes(given.node.expr) if is_known else None
        except ZeroDivisionError:
            return None

    def _run(self, module: Any, inputs: Sequence[Any]) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            example = node.meta.get("val")
            if isinstance(example, SYMBOLIC) and (number := self._number(example)) is not None:
                values[node] = number
            elif node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            elif node.op == "call_function":
                values[node] = self._call(node, lambda x: torch.fx.map_arg(x, values.__getitem__))
        return torch.fx.map_arg(module.graph.output_node().args[0], values.__getitem__)

    def _call(self, node: Any, read: Callable[[Any], Any]) -> Any:
        if isinstance(node.target, private.OpOverload):
            return self._operator(node, read(arguments_of(node)))
        args = read(node.args)
        if node.target is operator.getitem:
            whole, index = args
            if isinstance(whole, _Value):
                return _Value(_hash(whole.number, index), whole.memory)
            return whole[index]
        if (at := _WRAPPERS.get(getattr(node.target, "__name__", ""))) is not None:
            return self._run(args[at], args[at + 1 :])
        operands = private.tree_map(self._operand, (args, read(node.kwargs)))
        return _Value(_hash(str(node.target), operands), _Memory())

    def _operand(self, given: Any) -> Any:
        if not isinstance(given, torch.fx.GraphModule):
            return given
        count = len(given.graph.find_nodes(op="placeholder"))
        return self._run(given, [_Value(_hash("argument", n), _Memory()) for n in range(count)])

    def _operator(self, node: Any, operands: Sequence[Any]) -> Any:
        op, example = node.target, node.meta.get("val")
        if op is aten.slice.Tensor:
            x, axis, start, end, step = operands
            operands = [x, axis, start or 0, _NO_END if end is None else end, step]
        if self._changes_nothing(node, operands):
            return operands[0]
        if op is aten.slice.Tensor and self._number(node.args[0].meta["val"].shape[axis]) != 0:
            # A trace gives x[:2] two rows, however few x has. No rows at all are left to a check.
            length = self._number(example.shape[axis])
            return _Value(_hash(str(op), operands, length), operands[0].memory)
        if op is aten.clone.default:
            return _Value(repr(operands[0]), _Memory())
        schema = private.schema_of(op)
        named = {p.name: x for p, x in zip(schema.arguments, operands, strict=True)}
        if torch.Tag.nondeterministic_seeded in op.tags:
            self.draws += all(named.get(name, True) for name in ("train", "dropout_p"))
        kind = (example.dtype, example.ndim) if isinstance(example, torch.Tensor) else None
        number, memory = _hash(str(op), private.tree_leaves(operands), kind), _Memory()
        for parameter in schema.arguments:
            alias = parameter.alias_info
            for value in private.tree_leaves(named[parameter.name]) if alias else ():
                if isinstance(value, _Value):
                    memory = value.memory
                    memory.written_by = number if alias.is_write else memory.written_by
        return _Value(number, memory)

    def _changes_nothing(self, node: Any, operands: Sequence[Any]) -> bool:
        packet = node.target.overloadpacket
        if packet is not aten.slice and packet not in _SAME_VALUES:
            return False
        given, result = node.args[0].meta.get("val"), node.meta.get("val")
        if given is None or result is None:
            return False
        before, after = ([*map(self._number, x.shape)] for x in (given, result))
        if packet is aten.slice:  # Its traced shape may hold only for sizes of 2 and more.
            _, axis, start, end, step = operands
            if before[axis] is None or isinstance(end, _Value):
                return False
            reaches_end = end == _NO_END or sympy.Ge(end, before[axis]) is sympy.true
            return start == 0 and step == 1 and reaches_end
        is_copy = packet is aten.to and any(x is True for x in operands)
        return (
            None not in before and before == after and given.dtype == result.dtype and not is_copy
        )
