"""One functional graph whose ops all have rules, as a compiled function."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch_mlir import ir

from torchlin.dynamo import functions
from torchlin.dynamo.frozen_weights import FrozenWeights, Run
from torchlin.dynamo.lending import lent
from torchlin.dynamo.precision import allowed_precision
from torchlin.frontends.torch import private
from torchlin.frontends.torch.graph import import_graph
from torchlin.frontends.torch.nodes import SYMBOLIC
from torchlin.frontends.torch.strides import base_of, inverse_of, memory_order, transposition
from torchlin.passes.lowering import lower_module
from torchlin_conversion.report import LoweringError
from torchlin_ir.float_mode import default_float_mode


@dataclass(frozen=True)
class Settings:
    """What the parts of one graph have in common. Nodes go by their names."""

    #: For ``functions.compiled``.
    options: Mapping[str, Any]
    #: The parameters and buffers that the graph leaves alone, and whether they may be compiled in.
    weights: Collection[str]
    freeze: bool
    passes: Sequence[str] = ()


@dataclass(frozen=True)
class _Result:
    """Stands for the result of the compiled function at ``position``."""

    position: int


@dataclass(frozen=True)
class _Base:
    """A tensor that is computed."""

    result: _Result
    #: Brings the result's axes back from the order of memory.
    order: Sequence[int] | None
    #: None if it is contiguous.
    strides: Sequence[Any] | None
    #: Or overlaps, so that its elements have to be copied to their places.
    has_gaps: bool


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
        if not private.statically_known_true(stride == step):
            return False
        step = step * size
    return True


def _laid_out(values: Any, strides: Sequence[int]) -> Any:
    result = values.new_empty_strided(values.shape, strides)
    once = tuple(slice(None if step else 1) for step in strides)
    result[once] = values[once]
    return result


class CompiledPart:
    """Its outputs have eager's strides, and share memory as eager's do.

    It is lowered at once, so that Dynamo sees a refusal, and compiled when it first runs.
    """

    def __init__(self, graph: Any, settings: Settings) -> None:
        self._graph, self._settings = graph, settings
        self._inputs = graph.graph.find_nodes(op="placeholder")
        examples = {node: node.meta.get("val") for node in self._inputs}
        #: These are constants. The token that orders effects is one, and is not even passed.
        self._empty = {
            node: torch.empty(x.shape, dtype=x.dtype, device="cpu")
            for node, x in examples.items()
            if isinstance(x, torch.Tensor) and all(type(n) is int for n in x.shape) and 0 in x.shape
        }
        self._used = [
            position
            for position, (node, example) in enumerate(examples.items())
            if (node.users or isinstance(example, SYMBOLIC))
            and node not in self._empty
            and not private.is_nested_int(example)  # It only names a jagged axis.
        ]
        self._computed: list[Any] = []
        self._bases: dict[Any, _Base] = {}
        self._outputs = [self._output(node) for node in graph.graph.output_node().args[0]]
        calls = [node for node in graph.graph.nodes if node.op == "call_function"]
        self._is_needed = bool(self._computed) or any(base_of(node) is node for node in calls)
        self._has_convolutions = any("convolution" in str(node.target) for node in calls)
        #: The compiled forms for each precision.
        self._forms: dict[str, FrozenWeights] = {}
        self._lowered: ir.Module | None = None
        try:
            self._lowered = self._lower({}) if self._is_needed else None
        except LoweringError as error:
            # A rule that needs a constant is content once the weights are compiled in.
            needs = [{self._used[n] for n in item.runtime_inputs} for item in error.refused]
            if not all(need.intersection(self._current_forms().candidates) for need in needs):
                raise

    def _current_forms(self) -> FrozenWeights:
        settings = self._settings
        precision = settings.options.get("precision") or allowed_precision(self._has_convolutions)
        if precision not in self._forms:
            to_freeze = settings.weights if settings.freeze else ()
            build = functools.partial(self._build, {**settings.options, "precision": precision})
            self._forms.setdefault(precision, FrozenWeights(self._inputs, to_freeze, build))
        return self._forms[precision]

    @default_float_mode()
    def _lower(self, weights: Mapping[int, Any]) -> ir.Module:
        nodes = self._inputs
        inputs = [nodes[n] for n in self._used if n not in weights]
        constants = self._empty | {nodes[n]: weight for n, weight in weights.items()}
        module = import_graph(self._graph, inputs, self._computed, constants)
        lower_module(module, self._settings.passes)
        return module

    @default_float_mode()
    def _build(
        self, options: Mapping[str, Any], inputs: Sequence[Any], frozen: Sequence[int]
    ) -> Run:
        passed = [n for n in self._used if n not in frozen]
        module, self._lowered = self._lowered, None
        if frozen or module is None:
            module = self._lower({n: lent(inputs[n]) for n in frozen})
        orders = [transposition(self._inputs[n].meta["val"]) for n in passed]
        function = functions.compiled(module, orders, **options)
        return lambda given: function([given[n] for n in passed])

    def _compute(self, value: Any) -> Any:
        if not isinstance(value, (torch.fx.Node, *SYMBOLIC)):
            return value
        self._computed.append(value)
        return _Result(len(self._computed) - 1)

    def _base(self, node: Any) -> _Base:
        example = node.meta["val"]
        strides = None if _is_contiguous(example) else [*map(self._compute, example.stride())]
        order, has_gaps = transposition(example), memory_order(example) is None
        return _Base(self._compute(node), order and inverse_of(order), strides, has_gaps)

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
            self._bases[base] = self._base(base)
        if base is node:
            return node
        offset = self._compute(example.storage_offset() - whole.storage_offset())
        shape, strides = ([*map(self._compute, x)] for x in (example.shape, example.stride()))
        return _View(base, shape, strides, offset)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        results = self._current_forms().function_for(inputs)(inputs) if self._is_needed else []
        tensors = dict(zip(self._inputs, inputs, strict=True))

        def number(given: Any) -> Any:
            return results[given.position] if isinstance(given, _Result) else given

        def read(output: Any) -> Any:
            if not isinstance(output, _View):
                return tensors[output] if isinstance(output, torch.fx.Node) else number(output)
            base = tensors[output.base].detach()
            shape, strides = [*map(number, output.shape)], [*map(number, output.strides)]
            return base.as_strided(shape, strides, base.storage_offset() + number(output.offset))

        for node, base in self._bases.items():
            tensors[node] = values = results[base.result.position]
            if base.strides is not None:
                shape = [values.shape[n] for n in base.order or range(values.ndim)]
                strides = [*map(number, base.strides)]
                if base.has_gaps:
                    tensors[node] = _laid_out(values, strides)
                else:
                    values.as_strided_(shape, strides)
        return [read(output) for output in self._outputs]
