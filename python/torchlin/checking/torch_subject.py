"""A PyTorch model under check."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_mlir import ir

from torchlin.checking.graph import Graph, Node, Piece, Role
from torchlin.checking.inputs import InputSpec, Symbol
from torchlin.checking.subject import Ports, Subject, Trial
from torchlin.errors import InputError
from torchlin.frontends import import_model
from torchlin.frontends.torch import private
from torchlin.frontends.torch.decompose import decomposed
from torchlin.frontends.torch.export import exported
from torchlin.frontends.torch.nodes import location_of
from torchlin.frontends.torch.values import array_of, dtype_of, known_size
from torchlin.interface.signature import Signature
from torchlin.runtime import CompiledModel
from torchlin.system.files import atomic_write
from torchlin_ir.dtypes import DType
from torchlin_ir.locations import place


def _to_numpy(value: Any) -> Any:
    return array_of(value) if isinstance(value, torch.Tensor) else value


def to_torch(value: Any) -> Any:
    """A copy, since a model may change its inputs."""
    if not isinstance(value, np.ndarray):
        return value
    native = np.array(value, value.dtype.newbyteorder("="), order="C")
    if native.dtype.isbuiltin == 1:
        return torch.from_numpy(native)
    kind = getattr(torch, DType.of(native.dtype).name)
    return torch.from_numpy(native.view(f"i{native.itemsize}")).view(kind)


def as_arrays(result: Any) -> list[Any]:
    return [np.array(_to_numpy(leaf)) for leaf in private.tree_leaves(result) if leaf is not None]


@contextmanager
def _buffers_restored(module: Any) -> Iterator[None]:
    saved = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, old in saved:
            if not torch.equal(buffer, old):
                buffer.copy_(old)


def _op_name(node: Any) -> str:
    is_op = isinstance(node.target, private.OperatorBase)
    return str(node.target).removesuffix(".default") if is_op else node.target.__name__


def _role(op: str) -> Role:
    if op.startswith("quantized_decomposed.dequantize"):
        return "dequantize"
    if op.startswith("quantized_decomposed.quantize"):
        return "quantize"
    return "size" if op.startswith(("aten.sym_size", "aten.sym_numel")) else "other"


def _is_unpacked(node: Any) -> bool:
    """Whether ``node`` has several results, which are only taken one by one."""
    return bool(node.users) and all(user.target is operator.getitem for user in node.users)


def _nodes(graph: Any) -> Iterator[Node]:
    for node in graph.nodes:
        if node.op != "call_function" or not node.users:
            continue
        if node.target is operator.getitem and _is_unpacked(node.args[0]):
            continue
        with ir.Context():
            where = place(location_of(node))
        inputs = tuple(source.name for source in node.all_input_nodes)
        outputs = tuple(result.name for result in (node.users if _is_unpacked(node) else [node]))
        yield Node(_op_name(node), where, _role(_op_name(node)), inputs, outputs, node)


class TorchSubject(Subject):
    has_reference = True

    def __init__(self, model: Any, args: Any, kwargs: Any = None, shapes: Any = None) -> None:
        super().__init__(model, args)
        self._kwargs, self._shapes = dict(kwargs or {}), shapes
        self._program: Any = None
        self._changed: list[int] = []
        self._traced: dict[str, Any] = {}

    def imported(self) -> ir.Module:
        self._program = exported(self.model, self.args, self._shapes, self._kwargs)
        return import_model(self._program)

    def runs_by_itself(self) -> bool:
        return isinstance(self.model, torch.nn.Module)

    def _placeholders(self, program: Any) -> list[Any]:
        specs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
        return [node for node, spec in specs if spec.kind.name == "USER_INPUT"]

    def given_trials(self) -> list[Trial]:
        origin, given = "given", (tuple(self.args), self._kwargs)
        if self._program is not None and not isinstance(self.model, torch.nn.Module):
            if not self.args and not self._kwargs:
                origin, given = "the program's example", self._program.example_inputs
                return [] if given is None else [self._trial(origin, given)]
            return [self._trial(origin, self._in_order())]
        return [self._trial(origin, given)]

    def _trial(self, origin: str, given: Any) -> Trial:
        return Trial(origin, [_to_numpy(leaf) for leaf in private.tree_leaves(given)])

    def _in_order(self) -> list[Any]:
        """The inputs of a program that was already exported, given by position or by name."""
        names, leaves = (
            [n.name for n in self._placeholders(self._program)],
            private.tree_leaves(self.args),
        )
        rest = names[len(leaves) :]
        if len(leaves) > len(names) or set(rest) != set(self._kwargs):
            raise InputError(f"the model takes {len(names)} inputs ({', '.join(names)})")
        return [*leaves, *(self._kwargs[name] for name in rest)]

    def ports(self, signature: Signature | None) -> Ports | None:
        if self._program is None:
            return None
        ports, ranges = Ports(), {str(s): r for s, r in self._program.range_constraints.items()}
        for node in self._placeholders(self._program):
            example = node.meta.get("val")
            if not isinstance(example, torch.Tensor):
                ports.specs.append(None)
                continue
            shape: list[Any] = list(map(known_size, example.shape))
            for axis in (axis for axis, size in enumerate(shape) if size is None):
                formula = example.shape[axis].node.expr
                shape[axis] = functools.partial(_evaluate, formula)
                for name in map(str, formula.free_symbols):
                    low, high = ranges[name].lower, ranges[name].upper
                    limits = max(int(low), 1), int(high) if high.is_Integer else math.inf
                    ports.symbols.setdefault(name, Symbol(axis == 0 and len(shape) > 1, *limits))
            ports.specs.append(InputSpec(node.name, dtype_of(example.dtype), shape))
        return ports

    def _arguments(self, inputs: Sequence[Any]) -> tuple[list[Any], Any, Any]:
        leaves = [to_torch(value) for value in inputs]
        if isinstance(self.model, torch.nn.Module):
            structure = private.tree_structure((tuple(self.args), self._kwargs))
        else:
            structure = self._program.call_spec.in_spec
        args, kwargs = private.tree_unflatten(leaves, structure)
        return leaves, args, kwargs

    @functools.cached_property
    def _eager(self) -> Any:
        return self.model if isinstance(self.model, torch.nn.Module) else self._program.module()

    def reference(self, inputs: Sequence[Any]) -> list[Any]:
        """The results, and after them the inputs that the model changed."""
        leaves, args, kwargs = self._arguments(inputs)
        with torch.no_grad(), _buffers_restored(self._eager):
            result = self._eager(*args, **kwargs)
            self._changed = [n for n, leaf in enumerate(leaves) if getattr(leaf, "_version", 0)]
            return as_arrays((result, [leaves[n] for n in self._changed]))

    def run(self, compiled: CompiledModel, inputs: Sequence[Any]) -> list[Any]:
        leaves, args, kwargs = self._arguments(inputs)
        return as_arrays((compiled(*args, **kwargs), [leaves[n] for n in self._changed]))

    def as_array(self, result: Any) -> Any:
        return _to_numpy(result)

    def is_quantized(self) -> bool:
        calls = (node for node in self._program.graph.nodes if node.op == "call_function")
        return any(_role(_op_name(node)) == "quantize" for node in calls)

    @functools.cached_property
    def _functional(self) -> Any:
        """The program in the ops that the conversion sees."""
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return decomposed(self._program)

    def trace(self, inputs: Sequence[Any]) -> Graph:
        program, given = self._functional, iter(map(to_torch, inputs))
        state = {**program.state_dict, **program.constants}
        arguments = [
            next(given) if spec.kind.name == "USER_INPUT" else state[spec.target].detach()
            for spec in program.graph_signature.input_specs
        ]
        interpreter = torch.fx.Interpreter(program.graph_module, garbage_collect_values=False)
        with torch.no_grad():
            interpreter.run(*arguments)
        self._traced = {node.name: value for node, value in interpreter.env.items()}
        return Graph(
            list(_nodes(program.graph)),
            [node.name for node in self._placeholders(program)],
            [node.name for node in program.graph.output_node().all_input_nodes],
            {name: _to_numpy(value) for name, value in self._traced.items()},
        )

    def extract(self, graph: Graph, piece: Piece) -> Any:
        root, body = torch.nn.Module(), torch.fx.Graph()
        values = {name: body.placeholder(f"x_{name}") for name in piece.inputs}
        for name in piece.constants:
            values[name] = constant = self._traced[name]
            if isinstance(constant, (torch.Tensor, torch.nn.Module)):
                is_tensor = isinstance(constant, torch.Tensor)
                (root.register_buffer if is_tensor else root.add_module)(f"c_{name}", constant)
                values[name] = body.get_attr(f"c_{name}")
        for node, names in piece.steps:
            read = {x: values[names.get(x.name, x.name)] for x in node.source.all_input_nodes}
            args, kwargs = torch.fx.map_arg((node.source.args, node.source.kwargs), read.get)
            call = body.call_function(node.source.target, args, kwargs)
            for user in node.source.users if _is_unpacked(node.source) else ():
                values[names[user.name]] = body.call_function(user.target, (call, user.args[1]))
            values.setdefault(names.get(node.source.name, ""), call)
        body.output(tuple(values[name] for name in piece.outputs))
        examples = tuple(self._traced[name] for name in piece.inputs)
        shapes = [self._dynamic_axes(name) for name in piece.inputs] if piece.is_dynamic else None
        return exported(torch.fx.GraphModule(root, body), examples, shapes or None)

    def _dynamic_axes(self, name: str) -> dict[int, Any]:
        (node,) = (node for node in self._placeholders(self._functional) if node.name == name)
        sizes = enumerate(map(known_size, node.meta["val"].shape))
        return {axis: torch.export.Dim.AUTO for axis, size in sizes if size is None}

    def write(self, model: Any, trial: Trial, folder: Path) -> Path:
        """The file holds its example inputs, which are those of ``trial``."""
        with atomic_write(folder / "model.pt2") as file:
            torch.export.save(model, file)
        return folder / "model.pt2"


def _evaluate(formula: Any, sizes: Mapping[str, int]) -> int:
    return int(formula.subs({symbol: sizes[str(symbol)] for symbol in formula.free_symbols}))
