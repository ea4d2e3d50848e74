"""The back end of ``torch.compile(model, backend="torchlin")``.

AOTAutograd removes mutation and derives the backward graph. Each graph is compiled when it first
runs. One that needs no gradients has its weights compiled in, and compares them at every call. Once
they differ, it is compiled again with the weights as inputs, as all other graphs are.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx.experimental.symbolic_shapes import statically_known_true

from torchlin import api
from torchlin.dynamo.frozen_weights import FrozenWeights, weight_positions
from torchlin.errors import ModelError
from torchlin.frontends.torch.decompose import decompositions
from torchlin.frontends.torch.graph import import_graph
from torchlin.frontends.torch.nodes import SYMBOLIC
from torchlin.frontends.torch.strides import base_of
from torchlin_conversion.driver import convert_to_linalg

_OPTIONS = ("threads", "schedule", "winograd", "freeze")


@dataclass(frozen=True)
class _Result:
    """Stands for the result of the compiled function at ``position``."""

    position: int


@dataclass(frozen=True)
class _View:
    """An output that lies in the memory of an input, or of a tensor that is computed."""

    base: Any
    shape: Sequence[Any]
    strides: Sequence[Any]
    #: Counted from the base's first element.
    offset: Any


def _is_contiguous(example: Any) -> bool:
    step = 1
    for size, stride in zip(reversed(example.shape), reversed(example.stride()), strict=True):
        if not statically_known_true(stride == step):
            return False
        step = step * size
    return True


def _laid_out(values: Any, strides: Sequence[int]) -> Any:
    result = values.new_empty_strided(values.shape, strides)
    once = tuple(slice(None if step else 1) for step in strides)
    result[once] = values[once]
    return result


class _CompiledGraph:
    """One functional graph. Its outputs have eager's strides, and share memory as eager's do."""

    def __init__(self, graph: Any, options: Mapping[str, Any], freeze: bool) -> None:
        self._boxed_call = True
        self._graph, self._options = graph, options
        self._inputs = graph.graph.find_nodes(op="placeholder")
        self._used = []
        for position, node in enumerate(self._inputs):
            example = node.meta.get("val")
            if isinstance(example, torch.Tensor) and example.device.type != "cpu":
                raise ModelError(f"this back end needs tensors on the CPU, not {example.device}")
            self._used += [position] if node.users or isinstance(example, SYMBOLIC) else []
        self._computed: list[Any] = []
        #: For each tensor that is computed: its result, and its strides unless it is contiguous.
        self._bases: dict[Any, tuple[_Result, list[Any] | None]] = {}
        self._outputs = [self._output(node) for node in graph.graph.output_node().args[0]]
        self._to_freeze = weight_positions(self._inputs) if freeze else []
        #: The weights that are compiled in, and the function from all inputs to the results.
        self._compiled: tuple[FrozenWeights, Callable[[Sequence[Any]], Any]] | None = None

    def _compile(self, weights: Mapping[int, Any]) -> Callable[[Sequence[Any]], Any]:
        passed = [n for n in self._used if n not in weights]
        constants = {self._inputs[n]: weight for n, weight in weights.items()}
        inputs = [self._inputs[n] for n in passed]
        module = import_graph(self._graph, inputs, self._computed, constants)
        convert_to_linalg(module.operation, guards=False)
        model = api.compile_lowered(module, **self._options)
        return lambda given: model(*[given[n] for n in passed])

    def _run(self, inputs: Sequence[Any]) -> Any:
        compiled = self._compiled
        if compiled is None or not compiled[0].match(inputs):
            weights = FrozenWeights(inputs, self._to_freeze if compiled is None else [])
            compiled = self._compiled = weights, self._compile(weights.tensors)
        return compiled[1](inputs)

    def _compute(self, value: Any) -> Any:
        if not isinstance(value, (torch.fx.Node, *SYMBOLIC)):
            return value
        self._computed.append(value)
        return _Result(len(self._computed) - 1)

    def _output(self, node: Any) -> Any:
        """A constant, a ``_Result``, a ``_View``, or the node of an input or a base."""
        if node in self._inputs or not isinstance(node, torch.fx.Node):
            return node
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return self._compute(node if isinstance(example, SYMBOLIC) else example)
        base = base_of(node)
        whole = base.meta["val"]
        if (example.is_conj(), example.is_neg()) != (whole.is_conj(), whole.is_neg()):
            base, whole = node, example
        if base not in self._inputs and base not in self._bases:
            strides = None if _is_contiguous(whole) else [*map(self._compute, whole.stride())]
            self._bases[base] = self._compute(base), strides
        if base is node:
            return node
        offset = self._compute(example.storage_offset() - whole.storage_offset())
        shape, strides = ([*map(self._compute, x)] for x in (example.shape, example.stride()))
        return _View(base, shape, strides, offset)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        results = self._run(inputs)
        tensors = dict(zip(self._inputs, inputs, strict=True))

        def read(output: Any) -> Any:
            if isinstance(output, _View):
                base = tensors[output.base].detach()
                offset = base.storage_offset() + read(output.offset)
                return base.as_strided(
                    [*map(read, output.shape)], [*map(read, output.strides)], offset
                )
            if isinstance(output, _Result):
                return results[output.position]
            return tensors[output] if isinstance(output, torch.fx.Node) else output

        for node, (result, strides) in self._bases.items():
            values = read(result)
            tensors[node] = values if strides is None else _laid_out(values, [*map(read, strides)])
        return [read(output) for output in self._outputs]


def backend(
    graph: Any,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """Compiles one of Dynamo's graphs. ``options`` are ``freeze``, or ``torchlin.compile``'s."""
    unknown = sorted(set(options or ()) - set(_OPTIONS)) + ([f"mode={mode}"] if mode else [])
    if unknown:
        raise ModelError(f"unknown option {unknown[0]}: the options are {', '.join(_OPTIONS)}")
    settings = dict(options or {})
    freezes = settings.pop("freeze", True)

    def compile_graph(functional: Any, _examples: Sequence[Any], freeze: bool = False) -> Any:
        return _CompiledGraph(functional, settings, freeze)

    return aot_autograd(
        fw_compiler=compile_graph,
        inference_compiler=functools.partial(compile_graph, freeze=freezes),
        decompositions=decompositions(),
    )(graph, examples)
